#pragma once

#include <pthread.h>

#include <new>

namespace archload::host::os {

// For a thread_local with a destructor, which MinGW runs after it has freed the value's memory.
template <class Value>
class PerThread {
 public:
  PerThread() noexcept
      : has_key_(pthread_key_create(&key_, [](void* own) { delete static_cast<Value*>(own); }) ==
                 0) {}

  // Null until this thread has made its own.
  Value* find() const {
    return has_key_ ? static_cast<Value*>(pthread_getspecific(key_)) : nullptr;
  }

  // Null if there is no memory for it.
  Value* make() const noexcept {
    if (Value* own = find()) return own;
    auto* own = has_key_ ? new (std::nothrow) Value : nullptr;
    if (own == nullptr || pthread_setspecific(key_, own) == 0) return own;
    delete own;
    return nullptr;
  }

 private:
  pthread_key_t key_{};
  bool has_key_;
};

}  // namespace archload::host::os
