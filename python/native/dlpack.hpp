// The parts of the DLPack 1.x ABI that a consumer needs. archload_tensor is its DLTensor.
#pragma once

#include <archload/types.h>

namespace archload::python::dlpack {

inline constexpr uint32_t kMajorVersion = 1;
inline constexpr uint64_t kReadOnly = 1;
inline constexpr uint64_t kCopied = 2;

struct Version {
  uint32_t major;
  uint32_t minor;
};

// In a capsule named "dltensor".
struct Unversioned {
  archload_tensor tensor;
  void* context;
  void (*deleter)(Unversioned*);
};

// In a capsule named "dltensor_versioned".
struct Versioned {
  Version version;
  void* context;
  void (*deleter)(Versioned*);
  uint64_t flags;
  archload_tensor tensor;
};

// In a type's __dlpack_c_exchange_api__. Each function returns 0 on success.
struct ExchangeApi {
  using ErrorSink = void (*)(void* context, const char* kind, const char* message);

  Version version;
  const ExchangeApi* older;
  int (*allocate)(archload_tensor* like, Versioned** made, void* context, ErrorSink on_error);
  int (*share)(void* object, Versioned** shared);
  int (*to_object)(Versioned* tensor, void** object);
  int (*lend)(void* object, archload_tensor* lent);  // may be null
  int (*current_stream)(int32_t device_type, int32_t index, void** stream);
};

inline void release(Versioned* tensor) {
  if (tensor != nullptr && tensor->deleter != nullptr) tensor->deleter(tensor);
}

}  // namespace archload::python::dlpack
