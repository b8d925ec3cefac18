// The part of libtorch's stable C interface that the kernels use, found in the copy that is loaded.
#pragma once

#include <archload/types.hpp>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace archload::host::pytorch {

// Any value on a kernel's stack: a number's bits, or a pointer that its receiver owns.
using Word = uint64_t;
using BoxedKernel = void(Word* stack, uint64_t argument_count, uint64_t result_count);

// The release whose conventions the kernels follow, and the oldest that they serve: 2.11.
inline constexpr uint64_t kShimVersion = (uint64_t{2} << 56) | (uint64_t{11} << 48);

struct DeleteTensor {
  void operator()(void* tensor) const;
};
using OwnedTensor = std::unique_ptr<void, DeleteTensor>;

// Each function returns 0 on success.
struct Shim {
  // Throws HostError.
  Shim();

  // These three throw ArgumentError, saying what cannot be served.
  archload_dtype dtype_of(int32_t scalar_type) const;
  archload_device device_of(int32_t type, int32_t index) const;
  archload_tensor describe(void* tensor, bool is_written) const;

  // Null if PyTorch has no memory for it.
  OwnedTensor allocate(const archload_tensor& wanted) const;
  OwnedTensor undefined_tensor() const;
  void* current_stream(archload_device device) const;

  int32_t (*open_definitions)(const char* name_space, const char* file, uint32_t line, void** made);
  int32_t (*open_kernels)(const char* name_space, const char* key, const char* file, uint32_t line,
                          void** made);
  int32_t (*define)(void* library, const char* schema);
  int32_t (*implement)(void* library, const char* name, BoxedKernel* kernel, uint64_t version);
  int32_t (*delete_tensor)(void* tensor);
  int32_t (*copy)(void* to, void* from, int32_t non_blocking);
  int32_t (*mutable_data)(void* tensor, void** data);
  int32_t (*list_size)(void* list, size_t* size);
  int32_t (*list_item)(void* list, size_t index, Word* item);
  int32_t (*delete_list)(void* list);
  int32_t (*string_text)(void* string, const char** text);
  int32_t (*delete_string)(void* string);

 private:
  template <class Value>
  using Getter = int32_t (*)(void* tensor, Value* value);

  Getter<void*> const_data_;
  Getter<int64_t> ndim_, storage_offset_;
  Getter<const int64_t*> shape_, strides_;
  Getter<int32_t> dtype_, layout_, device_type_, device_index_;
  int32_t (*empty_strided_)(int64_t ndim, const int64_t* shape, const int64_t* strides,
                            int32_t dtype, int32_t device_type, int32_t index, void** made);
  int32_t (*new_undefined_)(void** made);
  int32_t (*cuda_stream_)(int32_t index, void** stream) = nullptr;  // null in a build without CUDA
  int32_t cpu_, cuda_, strided_;
  std::vector<std::pair<int32_t, archload_dtype>> dtypes_;
};

const Shim& shim();

}  // namespace archload::host::pytorch
