// The argument checks that the ops share. Each one throws an error that names the argument.
#pragma once

#include <archload/plugin.hpp>
#include <initializer_list>

#include "base/rows.hpp"

namespace common_ops {

using archload::Context;
using archload::MutableTensor;
using archload::Optional;
using archload::Tensor;

// For "%lld".
inline long long lld(int64_t value) { return value; }

// Requires fp16, bf16 or fp32.
Dtype float_dtype(const Tensor& tensor);

// Requires int32 or int64.
Dtype integer_dtype(const Tensor& tensor);

// Requires a dense vector of `size` elements, in fp32 or the dtype of `input`.
Vector describe_weight(const Tensor& weight, const Tensor& input, int64_t size);

// Requires one number for each row of `model`, or a zero-dimensional tensor that serves all.
PerRow describe_per_row(const Tensor& tensor, Dtype dtype, const Tensor& model);

float checked_eps(double eps);

// Requires two axes, dense rows, and columns that 32 bits can number.
void require_matrix(const Tensor& tensor);

void require_like(const Tensor& tensor, const Tensor& model);
void require_least_ndim(const Tensor& tensor, int ndim);

// Requires the sizes of `model` on the first `axes` axes.
void require_leading_shape(const Tensor& tensor, const Tensor& model, int axes);

// Requires neighbouring elements along the last axis.
void require_dense_rows(const Tensor& tensor);

// Requires a dense vector of `size` elements.
void require_vector(const Tensor& tensor, int64_t size);

// A tensor that the op writes, and the inputs that may be the very same view of memory.
struct Written {
  const Tensor* tensor;
  const Tensor* may_be[2] = {};
};

// Requires that all tensors are usable memory on the call's device, and that no written element
// is part of anything else. Null entries are absent arguments.
void require_safe_memory(const Context& call, std::initializer_list<Written> written,
                         std::initializer_list<const Tensor*> read);

// Requires that no entry of `indices`, of up to two axes, is `limit` or more, unless it is
// `spared`. `what` names the limit. On a GPU it is the kernel that checks this.
void require_below(const Context& call, const Tensor& indices, int64_t limit, const char* what,
                   int64_t spared = -1);

struct RowsOf {
  const Tensor* tensor;  // null: skipped
  Rows* rows;
};

// Numbers the rows along the first `axes` axes of the first tensor, and finds them in each.
RowShape map_rows(int axes, int64_t width, std::initializer_list<RowsOf> tensors);

template <class T>
const Tensor* if_present(const Optional<T>& tensor) {
  return tensor ? &*tensor : nullptr;
}

}  // namespace common_ops
