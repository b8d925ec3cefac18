// The bytes that a strided tensor occupies. Both tests err only towards "may overlap".
#pragma once

#include <algorithm>
#include <archload/plugin_args.hpp>
#include <cstdlib>

namespace common_ops {

class Footprint {
 public:
  explicit Footprint(const archload::Tensor& tensor)
      : first_(reinterpret_cast<intptr_t>(tensor.data())),
        element_bytes_(archload::dtype_bytes(tensor.dtype())) {
    const archload_tensor& raw = tensor.raw();
    for (int axis = 0; axis < raw.ndim; ++axis) {
      empty_ = empty_ || raw.shape[axis] == 0;
      if (raw.shape[axis] <= 1) continue;
      const int64_t stride = raw.strides[axis] * element_bytes_;
      const int64_t reach = std::abs(stride) * (raw.shape[axis] - 1);
      if (stride < 0) first_ -= reach;
      axes_[axis_count_++] = {std::abs(stride), reach};
    }
  }

  // Safe when each axis steps over all that the axes with smaller strides cover.
  bool may_overlap_itself() const {
    for (int axis = 0; axis < axis_count_ && !empty_; ++axis) {
      int64_t covered = element_bytes_;
      for (int other = 0; other < axis_count_; ++other) {
        if (other != axis && axes_[other].stride <= axes_[axis].stride) {
          covered += axes_[other].reach;
        }
      }
      if (axes_[axis].stride < covered) return true;
    }
    return false;
  }

  bool may_overlap(const Footprint& other) const {
    if (empty_ || other.empty_) return false;
    if (first_ + extent() <= other.first_ || other.first_ + other.extent() <= first_) return false;
    return !interleaves_with(other) && !other.interleaves_with(*this);
  }

 private:
  struct Axis {
    int64_t stride;
    int64_t reach;  // from the first index to the last
  };

  // The bytes from the first to the last, leaving out axes that step by whole periods.
  int64_t extent(int64_t period = 0) const {
    int64_t bytes = element_bytes_;
    for (int axis = 0; axis < axis_count_; ++axis) {
      if (period == 0 || axes_[axis].stride % period != 0) bytes += axes_[axis].reach;
    }
    return bytes;
  }

  // Column slices of one matrix, such as the query and key of a fused projection, lie apart
  // modulo its row stride.
  bool interleaves_with(const Footprint& other) const {
    return std::any_of(axes_, axes_ + axis_count_, [&](const Axis& axis) {
      const int64_t period = axis.stride;
      if (period == 0) return false;
      const int64_t gap = ((other.first_ - first_) % period + period) % period;
      return extent(period) <= gap && gap + other.extent(period) <= period;
    });
  }

  int64_t first_;
  int64_t element_bytes_;
  bool empty_ = false;
  int axis_count_ = 0;
  Axis axes_[ARCHLOAD_MAX_DIMS];
};

}  // namespace common_ops
