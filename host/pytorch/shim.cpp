#include "pytorch/shim.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "load/arguments.hpp"
#include "os/fork_safety.hpp"
#include "os/loader.hpp"
#include "os/shared_library.hpp"
#include "os/system.hpp"

namespace archload::host::pytorch {
namespace {

std::optional<os::SharedLibrary> loaded_part(const std::string& part) {
  const std::optional<std::string> path = os::loaded_library_path(
      os::by_system("libtorch_", "torch_") + part + os::by_system(".so", ".dll"));
  return path ? std::optional(os::SharedLibrary(*path)) : std::nullopt;
}

template <class Function>
void find(const os::SharedLibrary& library, const std::string& name, Function*& function) {
  function = library.function<Function>(name.c_str());
  if (function != nullptr) return;
  fail(ARCHLOAD_UNUSABLE, "This libtorch has no {}. archload needs PyTorch 2.11 or later.", name);
}

int32_t constant(const os::SharedLibrary& library, const std::string& name) {
  int32_t (*function)() = nullptr;
  find(library, name, function);
  return function();
}

}  // namespace

void DeleteTensor::operator()(void* tensor) const { shim().delete_tensor(tensor); }

Shim::Shim() {
  std::optional<os::SharedLibrary> library = loaded_part("cpu");
  if (!library) fail(ARCHLOAD_UNUSABLE, "libtorch is not loaded. Link it, or load it first.");
  library->keep();
  find(*library, "aoti_torch_library_init_fragment", open_definitions);
  find(*library, "aoti_torch_library_init_impl", open_kernels);
  find(*library, "aoti_torch_library_def", define);
  find(*library, "torch_library_impl", implement);
  find(*library, "aoti_torch_delete_tensor_object", delete_tensor);
  find(*library, "aoti_torch_copy_", copy);
  find(*library, "torch_get_mutable_data_ptr", mutable_data);
  find(*library, "torch_list_size", list_size);
  find(*library, "torch_list_get_item", list_item);
  find(*library, "torch_delete_list", delete_list);
  find(*library, "torch_string_c_str", string_text);
  find(*library, "torch_delete_string", delete_string);
  find(*library, "torch_get_const_data_ptr", const_data_);
  find(*library, "aoti_torch_get_dim", ndim_);
  find(*library, "aoti_torch_get_storage_offset", storage_offset_);
  find(*library, "aoti_torch_get_sizes", shape_);
  find(*library, "aoti_torch_get_strides", strides_);
  find(*library, "aoti_torch_get_dtype", dtype_);
  find(*library, "aoti_torch_get_layout", layout_);
  find(*library, "aoti_torch_get_device_type", device_type_);
  find(*library, "aoti_torch_get_device_index", device_index_);
  find(*library, "aoti_torch_empty_strided", empty_strided_);
  find(*library, "aoti_torch_new_uninitialized_tensor", new_undefined_);
  cpu_ = constant(*library, "aoti_torch_device_type_cpu");
  cuda_ = constant(*library, "aoti_torch_device_type_cuda");
  strided_ = constant(*library, "aoti_torch_layout_strided");
  for (const NamedDType& known : kNamedDTypes) {
    const bool is_recent = known.dtype == kFloat8E8M0 || known.dtype == kFloat4E2M1x2;
    const std::string prefix = is_recent ? "torch_dtype_" : "aoti_torch_dtype_";
    dtypes_.emplace_back(constant(*library, prefix + known.name), known.dtype);
  }
  if (std::optional<os::SharedLibrary> cuda = loaded_part("cuda")) {
    cuda->keep();
    find(*cuda, "aoti_torch_get_current_cuda_stream", cuda_stream_);
  }
}

archload_dtype Shim::dtype_of(int32_t scalar_type) const {
  for (const auto& [number, dtype] : dtypes_) {
    if (number == scalar_type) return dtype;
  }
  throw ArgumentError("ops cannot take its dtype");
}

archload_device Shim::device_of(int32_t type, int32_t index) const {
  if (type == cpu_) return cpu();
  if (type == cuda_) return cuda(index);
  throw ArgumentError("it is on neither the CPU nor CUDA");
}

archload_tensor Shim::describe(void* tensor, bool is_written) const {
  const auto get = [tensor]<class Value>(Getter<Value> getter) {
    Value value{};
    if (getter(tensor, &value) != 0) throw ArgumentError("it has no memory");
    return value;
  };
  if (get(layout_) != strided_) throw ArgumentError("it is sparse, or has no strides");
  // Asking for data that can be written ends the sharing of a copy-on-write tensor.
  const archload_tensor described{get(is_written ? mutable_data : const_data_),
                                  device_of(get(device_type_), get(device_index_)),
                                  static_cast<int32_t>(get(ndim_)),
                                  dtype_of(get(dtype_)),
                                  get(shape_),
                                  get(strides_),
                                  0};
  // Once its storage is freed, the address is the offset alone.
  const int64_t offset = get(storage_offset_) * dtype_bytes(described.dtype);
  if (reinterpret_cast<intptr_t>(described.data) == offset &&
      !contains(std::span(described.shape, static_cast<size_t>(described.ndim)), 0)) {
    throw ArgumentError("it has no memory");
  }
  return described;
}

OwnedTensor Shim::allocate(const archload_tensor& wanted) const {
  const auto known =
      std::ranges::find(dtypes_, wanted.dtype, &decltype(dtypes_)::value_type::second);
  const bool on_gpu = wanted.device.type == ARCHLOAD_DEVICE_CUDA;
  void* made = nullptr;
  if (known != dtypes_.end()) {
    empty_strided_(wanted.ndim, wanted.shape, wanted.strides, known->first, on_gpu ? cuda_ : cpu_,
                   wanted.device.index, &made);
  }
  return OwnedTensor(made);
}

OwnedTensor Shim::undefined_tensor() const {
  void* made = nullptr;
  new_undefined_(&made);
  return OwnedTensor(made);
}

void* Shim::current_stream(archload_device device) const {
  void* stream = nullptr;
  if (device.type != ARCHLOAD_DEVICE_CUDA) return stream;
  if (cuda_stream_ == nullptr || cuda_stream_(device.index, &stream) != 0) {
    fail(ARCHLOAD_UNUSABLE, "PyTorch has no stream for GPU {}. Load libtorch_cuda first.",
         device.index);
  }
  return stream;
}

const Shim& shim() {
  static os::Lazy<Shim> instance;
  return instance.get();
}

}  // namespace archload::host::pytorch
