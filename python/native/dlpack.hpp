// Between DLPack's tensors and archload's.
#pragma once

#include <archload/types.h>
#include <dlpack/dlpack.h>

#include <bit>

static_assert(DLPACK_MAJOR_VERSION == 1 && DLPACK_MINOR_VERSION >= 3, "needs DLPack 1.3 or later");

namespace archload::python::dlpack {

// Writes to such a tensor would be forbidden, or lost.
inline constexpr uint64_t kUnwritable =
    DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED;

// types.h promises this to applications too.
static_assert(offsetof(archload_tensor, data) == offsetof(DLTensor, data) &&
              offsetof(archload_tensor, device) == offsetof(DLTensor, device) &&
              offsetof(archload_tensor, ndim) == offsetof(DLTensor, ndim) &&
              offsetof(archload_tensor, dtype) == offsetof(DLTensor, dtype) &&
              offsetof(archload_tensor, shape) == offsetof(DLTensor, shape) &&
              offsetof(archload_tensor, strides) == offsetof(DLTensor, strides) &&
              offsetof(archload_tensor, byte_offset) == offsetof(DLTensor, byte_offset));

inline archload_tensor to_archload(const DLTensor& tensor) {
  return std::bit_cast<archload_tensor>(tensor);
}

inline void release(DLManagedTensorVersioned* tensor) {
  if (tensor != nullptr && tensor->deleter != nullptr) tensor->deleter(tensor);
}

}  // namespace archload::python::dlpack
