// Quantisation by groups.
#include "base/dispatch.hpp"
#include "quantization/checks.hpp"

namespace common_ops {
namespace {

void per_token_group_quant(const Context& call, MutableTensor output_q, MutableTensor output_s,
                           Tensor input, int64_t group_size, bool scale_ue8m0, bool gated,
                           Optional<bool> enable_pdl) {
  GroupQuantProblem problem;
  problem.dtype = float_dtype(input);
  problem.gated = gated;
  require_least_ndim(input, 1);
  require_dense_rows(input);
  ARCHLOAD_REQUIRE(!gated || input.size(-1) % 2 == 0,
                   "'input' must have an even last axis, not shape %s", input.shape_text().text);
  const int64_t width = input.size(-1) / (gated ? 2 : 1);
  problem.coding = describe_coding(output_q, output_s, input, width, group_size, scale_ue8m0);
  require_safe_memory(call, {{&output_q}, {&output_s}}, {&input});
  if (input.numel() == 0) return;

  problem.shape = map_rows(input.ndim() - 1, width,
                           {{&input, &problem.input},
                            {&output_q, &problem.coding.codes},
                            {&output_s, &problem.coding.scales}});
  dispatch(call, problem, enable_pdl);
}

ARCHLOAD_OP(per_token_group_quant,
            "output_q, output_s, input, group_size=128, scale_ue8m0=False, "
            "fuse_silu_and_mul=False, enable_pdl=None")
ARCHLOAD_RETURNS(
    per_token_group_quant,
    "output_q = e4m3[*input.shape[:-1], input.shape[-1] / (1 + fuse_silu_and_mul)] by default, "
    "output_s = f32[*input.shape[:-1], input.shape[-1] / (1 + fuse_silu_and_mul) / max(group_size, "
    "1)] by default")
ARCHLOAD_EXAMPLE(per_token_group_quant,
                 "output_q=e4m3[64,4096], output_s=f32[64,32], input=bf16[64,4096]", 0)
ARCHLOAD_EXAMPLE(per_token_group_quant,
                 "output_q=i8[64,1152], output_s=i32[64,5], input=f16[64,1152], group_size=64, "
                 "scale_ue8m0=True",
                 0)
// A value on the border between two codes may take either, and the largest step is 32 in 448.
ARCHLOAD_EXAMPLE(per_token_group_quant,
                 "output_q=e4m3[64,2048], output_s=f32[64,16], input=bf16[64,4096]:-8..8, "
                 "fuse_silu_and_mul=True",
                 0.072)

}  // namespace

GroupCoding describe_coding(const Tensor& codes, const Tensor& scales, const Tensor& input,
                            int64_t width, int64_t group_size, bool power_of_two) {
  ARCHLOAD_REQUIRE(group_size >= kLeastGroup && group_size <= kLargestGroup,
                   "'group_size' must be from %d to %d, not %lld", kLeastGroup, kLargestGroup,
                   lld(group_size));
  ARCHLOAD_REQUIRE(width % group_size == 0,
                   "'group_size', %lld, must divide the %lld values that a row of '%s' gives",
                   lld(group_size), lld(width), input.name());
  GroupCoding coding;
  coding.group_size = static_cast<int>(group_size);
  coding.group_count = width / group_size;
  coding.power_of_two = power_of_two;
  coding.int8 = codes.dtype() == archload::kInt8;
  ARCHLOAD_REQUIRE(coding.int8 || codes.dtype() == archload::kFloat8E4M3,
                   "'%s' must be float8_e4m3fn or int8, not %s", codes.name(),
                   archload::dtype_name(codes.dtype()));
  coding.packed = power_of_two && scales.dtype() == archload::kInt32;
  if (!coding.packed) scales.require_dtype(archload::kFloat32);

  const auto require_width = [&](const Tensor& output, int64_t wanted) {
    output.require_ndim(input.ndim());
    require_leading_shape(output, input, input.ndim() - 1);
    ARCHLOAD_REQUIRE(output.size(-1) == wanted, "'%s' must have a last axis of %lld, not shape %s",
                     output.name(), lld(wanted), output.shape_text().text);
  };
  require_width(codes, width);
  require_dense_rows(codes);
  require_width(scales, coding.packed ? (coding.group_count + 3) / 4 : coding.group_count);
  coding.scale_stride = scales.stride(-1);
  return coding;
}

}  // namespace common_ops
