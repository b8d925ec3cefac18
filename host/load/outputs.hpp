// One call's declared outputs: checking those that were passed, and allocating the others.
#pragma once

#include <archload/archload.h>

#include <bitset>
#include <exception>

#include "load/shapes.hpp"

namespace archload::host {

// A failure while an output is made. The caller adds the op's name.
class OutputError : public std::runtime_error {
 public:
  OutputError(archload_status code, const std::string& message)
      : std::runtime_error(message), status(code) {}

  archload_status status;
};

class Outputs {
 public:
  // `args` fit the schema, and get the new tensors. Nothing is allocated until all is checked.
  // `allocator` may be null. Throws ArgumentError and OutputError.
  Outputs(const Schema& schema, archload_value* args, archload_device device,
          const archload_allocator* allocator, bool needs_memory = true);
  Outputs(const Outputs&) = delete;
  Outputs& operator=(const Outputs&) = delete;

  // For the plugin, which no exception may reach. Null on failure.
  const archload_tensor* allocate_deferred(size_t position, const int64_t* shape,
                                           int32_t ndim) noexcept;

  // After the op has run: throws what allocate_deferred could not.
  void rethrow_failure() const;
  // After it has succeeded.
  void require_all_allocated() const;

 private:
  struct Slot {
    OutputType type;
    archload_tensor tensor;
    int64_t strides[ARCHLOAD_MAX_DIMS];
  };

  bool is_wanted(const DeclaredOutput& output) const;
  const archload_tensor* given(size_t index) const;
  void check_given(size_t index) const;
  const archload_tensor* allocate(size_t index);
  const archload_tensor* resolve_deferred(size_t index, std::span<const int64_t> shape);
  const std::string& name(size_t index) const;

  const Schema& schema_;
  archload_value* const args_;
  const archload_device device_;
  const archload_allocator* const allocator_;
  const bool needs_memory_;
  std::bitset<ARCHLOAD_MAX_ARGS> awaited_;  // deferred, and not yet allocated
  std::exception_ptr failure_;
  Slot slots_[ARCHLOAD_MAX_ARGS];  // left uninitialised, as the arguments' copies are
};

}  // namespace archload::host
