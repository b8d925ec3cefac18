// What most ops do before their kernels: choosing an element type, and clearing an output.
#pragma once

#include <archload/plugin_args.hpp>

#ifdef ARCHLOAD_WITH_CUDA
#include <archload/plugin_cuda.hpp>
#endif

namespace archload {
namespace detail {

[[noreturn]] inline void refuse_dtype(const char* name, DType given, const DType* served,
                                      int count) {
  char names[256] = "";
  for (int index = 0; index < count; ++index) {
    const size_t length = ARCHLOAD_LIBC_(strlen)(names);
    const char* separator = index == 0 ? "" : index == count - 1 ? " or " : ", ";
    snprintf(names + length, sizeof names - length, "%s%s", separator, dtype_name(served[index]));
  }
  fail(ARCHLOAD_INVALID_ARGUMENT, "'%s' must be %s, not %s", name, names, dtype_name(given));
}

}  // namespace detail

// Calls `body` with a zero of the one of Types that `dtype` means, or rejects the argument `name`.
template <class... Types, class Body>
void dispatch_dtype(DType dtype, const char* name, Body body) {
  if (((dtype == DTypeOf<Types>::value && (body(Types{}), true)) || ...)) return;
  const DType served[] = {DTypeOf<Types>::value...};
  detail::refuse_dtype(name, dtype, served, sizeof...(Types));
}

// Calls `body` with a zero of the one of `Types` that is the tensor's dtype, or refuses the call.
template <class... Types, class Body>
void dispatch_dtype(const Tensor& tensor, Body body) {
  archload::dispatch_dtype<Types...>(tensor.dtype(), tensor.name(), body);
}

// For an output that is then added to. On a GPU, it is queued on the call's stream.
inline void fill_zero([[maybe_unused]] const Context& call, const MutableTensor& tensor) {
  ARCHLOAD_REQUIRE(tensor.is_gapless(), "'%s' must be contiguous", tensor.name());
  const auto bytes = static_cast<size_t>(tensor.numel() * dtype_bytes(tensor.dtype()));
  if (bytes == 0) return;
#ifdef ARCHLOAD_WITH_CUDA
  if (tensor.device().type == ARCHLOAD_DEVICE_CUDA) {
    return check_cuda(cudaMemsetAsync(tensor.data(), 0, bytes, call.stream()), "clearing a tensor");
  }
#endif
  ARCHLOAD_LIBC_(memset)(tensor.data(), 0, bytes);
}

}  // namespace archload
