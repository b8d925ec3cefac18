// Random calls of every op, and the layouts that they can be given.
#pragma once

#include <array>

#include "instance.hpp"

namespace ops_test {

inline constexpr std::array kOps{"rmsnorm",
                                 "gemma_rmsnorm",
                                 "fused_add_rmsnorm",
                                 "gemma_fused_add_rmsnorm",
                                 "silu_and_mul",
                                 "gelu_and_mul",
                                 "gelu_tanh_and_mul",
                                 "rotary_embedding",
                                 "sgl_per_token_quant_fp8",
                                 "topk_softmax",
                                 "merge_state_v2",
                                 "top_k_renorm_probs",
                                 "top_p_renorm_probs",
                                 "fused_add_rmsnorm_quant_fp8"};
inline constexpr std::array kDtypes{archload::kFloat16, archload::kBFloat16, archload::kFloat32};

// The same ones for the same seed.
Values normal_values(int64_t count, uint64_t seed, double deviation = 1);

// Dense tensors. A tensor with no values is a pure output.
Arg tensor(const std::string& name, DType dtype, const Shape& shape, const Values& values = {});

// A dense call with `rows` as the leading axes. The width is that of a row of the result; for
// rotary embedding, the pairs in a head; for routing, the experts.
Instance make(const std::string& op, DType dtype, const Shape& rows, int64_t width);

// Whether a tensor has the call's leading axes, unlike a weight or a table.
bool has_rows(const Arg& arg);

// Leaves `gap` elements after each row, and after each run of rows.
void pad(Arg& tensor, int64_t gap);

std::string describe(const Instance& instance);

}  // namespace ops_test
