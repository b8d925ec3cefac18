#include "base/checks.hpp"

#include "base/footprint.hpp"
#include "base/numbers.hpp"

namespace common_ops {
namespace {

void require_usable(const Context& call, const Tensor& tensor) {
  ARCHLOAD_REQUIRE(tensor.device() == call.device(), "'%s' is on another device than the call",
                   tensor.name());
  if (tensor.numel() == 0) return;
  ARCHLOAD_REQUIRE(tensor.data() != nullptr, "'%s' has a null address", tensor.name());
  const auto misalignment = static_cast<int64_t>(reinterpret_cast<uintptr_t>(tensor.data())) &
                            (archload::dtype_bytes(tensor.dtype()) - 1);
  ARCHLOAD_REQUIRE(misalignment == 0, "'%s' does not start at a multiple of its element size",
                   tensor.name());
}

bool same_view(const Tensor& a, const Tensor& b) {
  bool same = a.data() == b.data() && a.dtype() == b.dtype() && a.ndim() == b.ndim();
  for (int axis = 0; same && axis < a.ndim(); ++axis) {
    same = a.size(axis) == b.size(axis) && (a.size(axis) == 1 || a.stride(axis) == b.stride(axis));
  }
  return same;
}

}  // namespace

Dtype float_dtype(const Tensor& tensor) {
  if (tensor.dtype() == archload::kFloat16) return Dtype::kFloat16;
  if (tensor.dtype() == archload::kBFloat16) return Dtype::kBfloat16;
  ARCHLOAD_REQUIRE(tensor.dtype() == archload::kFloat32,
                   "'%s' must be float16, bfloat16 or float32, not %s", tensor.name(),
                   archload::dtype_name(tensor.dtype()));
  return Dtype::kFloat32;
}

Dtype integer_dtype(const Tensor& tensor) {
  if (tensor.dtype() == archload::kInt32) return Dtype::kInt32;
  ARCHLOAD_REQUIRE(tensor.dtype() == archload::kInt64, "'%s' must be int32 or int64, not %s",
                   tensor.name(), archload::dtype_name(tensor.dtype()));
  return Dtype::kInt64;
}

Vector describe_weight(const Tensor& weight, const Tensor& input, int64_t size) {
  ARCHLOAD_REQUIRE(weight.dtype() == input.dtype() || weight.dtype() == archload::kFloat32,
                   "'%s' must be float32 or have the dtype of '%s', %s, not %s", weight.name(),
                   input.name(), archload::dtype_name(input.dtype()),
                   archload::dtype_name(weight.dtype()));
  require_vector(weight, size);
  return {weight.data(), float_dtype(weight)};
}

PerRow describe_per_row(const Tensor& tensor, Dtype dtype, const Tensor& model) {
  if (tensor.ndim() == 0) return {tensor.data(), 0, dtype};
  tensor.require_ndim(1);
  require_leading_shape(tensor, model, 1);
  return {tensor.data(), tensor.stride(0), dtype};
}

float checked_eps(double eps) {
  ARCHLOAD_REQUIRE(eps >= 0, "'eps' must be 0 or more, not %g", eps);
  return static_cast<float>(eps);
}

void require_matrix(const Tensor& tensor) {
  tensor.require_ndim(2);
  ARCHLOAD_REQUIRE(tensor.size(1) <= INT32_MAX, "'%s' must have fewer than 2^31 columns, not %lld",
                   tensor.name(), lld(tensor.size(1)));
  require_dense_rows(tensor);
}

void require_like(const Tensor& tensor, const Tensor& model) {
  tensor.require_dtype(model.dtype());
  tensor.require_shape_of(model);
  require_dense_rows(tensor);
}

void require_least_ndim(const Tensor& tensor, int ndim) {
  ARCHLOAD_REQUIRE(tensor.ndim() >= ndim, "'%s' must have %d or more axes, not shape %s",
                   tensor.name(), ndim, tensor.shape_text().text);
}

void require_leading_shape(const Tensor& tensor, const Tensor& model, int axes) {
  bool same = tensor.ndim() >= axes;
  for (int axis = 0; same && axis < axes; ++axis) same = tensor.size(axis) == model.size(axis);
  ARCHLOAD_REQUIRE(same, "'%s' has shape %s, but its first %d axes must be those of '%s', %s",
                   tensor.name(), tensor.shape_text().text, axes, model.name(),
                   model.shape_text().text);
}

void require_dense_rows(const Tensor& tensor) {
  ARCHLOAD_REQUIRE(tensor.stride(-1) == 1 || tensor.size(-1) == 1 || tensor.numel() == 0,
                   "'%s' must have stride 1 along its last axis, not %lld", tensor.name(),
                   lld(tensor.stride(-1)));
}

void require_vector(const Tensor& tensor, int64_t size) {
  ARCHLOAD_REQUIRE(tensor.ndim() == 1 && tensor.size(0) == size,
                   "'%s' must have shape [%lld], not %s", tensor.name(), lld(size),
                   tensor.shape_text().text);
  require_dense_rows(tensor);
}

void require_safe_memory(const Context& call, std::initializer_list<Written> written,
                         std::initializer_list<const Tensor*> read) {
  for (const Tensor* input : read) {
    if (input != nullptr) require_usable(call, *input);
  }
  for (const Written& output : written) {
    if (output.tensor == nullptr) continue;
    const Tensor& tensor = *output.tensor;
    require_usable(call, tensor);
    const Footprint footprint(tensor);
    ARCHLOAD_REQUIRE(!footprint.may_overlap_itself(),
                     "'%s' is written, but its strides make its elements overlap", tensor.name());

    const auto require_apart = [&](const Tensor* other) {
      if (other == nullptr || !footprint.may_overlap(Footprint(*other))) return;
      const bool in_place = other == output.may_be[0] || other == output.may_be[1];
      ARCHLOAD_REQUIRE(in_place && same_view(tensor, *other), "'%s' overlaps '%s'%s", tensor.name(),
                       other->name(), in_place ? " without being the very same view" : "");
    };
    for (const Tensor* input : read) require_apart(input);
    for (const Written* earlier = written.begin(); earlier != &output; ++earlier) {
      require_apart(earlier->tensor);
    }
  }
}

void require_below(const Context& call, const Tensor& indices, int64_t limit, const char* what,
                   int64_t spared) {
  if (call.on_gpu() || indices.numel() == 0) return;
  const Dtype dtype = integer_dtype(indices);
  const int64_t width = indices.size(-1);
  for (int64_t row = 0; row < indices.numel() / width; ++row) {
    for (int64_t column = 0; column < width; ++column) {
      const int64_t index = load_integer(indices.data(), dtype,
                                         row * indices.stride(0) + column * indices.stride(-1));
      ARCHLOAD_REQUIRE(index < limit || index == spared,
                       "'%s' holds %lld, which is not below %s, %lld", indices.name(), lld(index),
                       what, lld(limit));
    }
  }
}

RowShape map_rows(int axes, int64_t width, std::initializer_list<RowsOf> tensors) {
  const Tensor& first = *tensors.begin()->tensor;
  RowShape shape{1, 1, width};
  for (int axis = 0; axis < axes; ++axis) shape.count *= first.size(axis);
  if (shape.count == 0) return shape;

  // A level is a run of axes along which every tensor has evenly spaced rows, innermost first.
  int level_axes[2] = {-1, -1};
  int64_t level_sizes[2] = {1, 1};
  int level = 0;
  for (int axis = axes - 1; axis >= 0; --axis) {
    if (first.size(axis) == 1) continue;
    if (level_axes[0] < 0) level_axes[0] = axis;
    for (const RowsOf& entry : tensors) {
      const Tensor* tensor = entry.tensor;
      if (tensor == nullptr ||
          tensor->stride(axis) == tensor->stride(level_axes[level]) * level_sizes[level]) {
        continue;
      }
      ARCHLOAD_REQUIRE(level == 0, "'%s' needs more than two strides between its rows; %s",
                       tensor->name(), "make it contiguous");
      level_axes[++level] = axis;
      break;
    }
    level_sizes[level] *= first.size(axis);
  }

  if (level == 1) shape.inner_count = level_sizes[0];
  for (const RowsOf& entry : tensors) {
    if (entry.tensor == nullptr) continue;
    entry.rows->data = entry.tensor->raw().data;
    if (level_axes[level] >= 0) entry.rows->outer_stride = entry.tensor->stride(level_axes[level]);
    if (level == 1) entry.rows->inner_stride = entry.tensor->stride(level_axes[0]);
  }
  return shape;
}

}  // namespace common_ops
