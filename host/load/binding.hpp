// An op of one variant on one device, and the path of a call to it.
#pragma once

#include <archload/archload.h>
#include <archload/plugin.h>

#include <string>

#include "load/arguments.hpp"
#include "load/frame.hpp"

namespace archload::host {

class Variant;

class NoCpuCode : public HostError {
 public:
  explicit NoCpuCode(const std::string& message) : HostError(ARCHLOAD_UNUSABLE, message) {}
};

// Where a call's outputs and its scalar go. Either may be null.
struct Returning {
  const archload_allocator* allocator = nullptr;
  archload_value* result = nullptr;
};

// All of these throw HostError, whose message starts with `name` unless that is empty.
class Binding {
 public:
  // `schema` is one of the variant's.
  Binding(std::string name, const Variant& variant, const Schema& schema, archload_device device,
          void* state);

  // The usual call, whose positional arguments need no adjusting. False if they do.
  [[gnu::always_inline]] bool try_call(const archload_value* args, size_t count,
                                       const archload_call_options& options) const {
    archload_value completed[ARCHLOAD_MAX_ARGS];
    if (!signature_.complete(args, count, device_, completed)) [[unlikely]] {
      return false;
    }
    Frame frame(device_, completed, signature_.total, state_, options.stream);
    run(options, frame);
    return true;
  }

  void call(const archload_value* args, size_t count, const archload_call_options& options,
            Returning returning) const;
  uint64_t scratch_bytes(const archload_value* args, size_t count,
                         const archload_call_options& options) const;

 private:
  [[gnu::always_inline]] void run(const archload_call_options& options, Frame& frame) const {
    if (scratch_ != nullptr) [[unlikely]] {
      supply_scratch(options, frame);
    }
    const archload_status status = call_(&frame.raw);
    if (status != ARCHLOAD_OK) fail_in_plugin(frame, status);
  }

  void run_with_outputs(const archload_call_options& options, Frame& frame, archload_value* args,
                        const archload_allocator* allocator) const;
  template <class Body>
  auto naming_the_op(Body body) const;
  uint64_t ask_scratch_bytes(const Frame& frame) const;
  void supply_scratch(const archload_call_options& options, Frame& frame) const;
  [[noreturn]] void fail_in_plugin(const Frame& frame, archload_status status) const;
  [[noreturn]] void fail_with(archload_status status, const std::string& problem) const;

  const archload_device device_;
  archload_op_fn call_;
  archload_scratch_fn scratch_;
  void* const state_;
  const Signature signature_;
  const std::string name_;
};

}  // namespace archload::host
