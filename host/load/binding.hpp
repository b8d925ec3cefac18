// An op on one device, and the path of a call to the variant that takes it.
#pragma once

#include <archload/archload.h>
#include <archload/plugin.h>

#include <string>
#include <vector>

#include "load/arguments.hpp"
#include "load/frame.hpp"

namespace archload::host {

class Variant;

class NoCpuCode : public HostError {
 public:
  explicit NoCpuCode(const std::string& message) : HostError(ARCHLOAD_UNUSABLE, message) {}
};

class Declined : public HostError {
 public:
  explicit Declined(const std::string& message) : HostError(ARCHLOAD_INVALID_ARGUMENT, message) {}
};

// A variant that has the op.
struct Provider {
  const Variant* variant;
  const Schema* schema;  // one of the variant's
  void* state;
  std::string path;  // for messages
};

// Where a call's outputs and its scalar go. Either may be null.
struct Returning {
  const archload_allocator* allocator = nullptr;
  archload_value* result = nullptr;
};

// All of these throw HostError, whose message starts with `name` unless that is empty.
class Binding {
 public:
  // A call goes to the first provider that does not decline it. All take the same arguments.
  // `why_no_more` ends the message for a call that the last one declines too.
  Binding(std::string name, const std::vector<Provider>& providers, archload_device device,
          std::string why_no_more = "");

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
  struct Functions {
    archload_op_fn accepts;
    archload_scratch_fn scratch;
    archload_op_fn call;
    void* state;
    std::string path;
  };

  [[gnu::always_inline]] void run(const archload_call_options& options, Frame& frame) const {
    archload_op_fn function = plain_call_;
    if (function == nullptr) [[unlikely]] {
      function = prepare(options, frame);
    }
    const archload_status status = function(&frame.raw);
    if (status != ARCHLOAD_OK) fail_in_plugin(frame, status);
  }

  // Finds who takes the call, and gives the frame that one's state and scratch.
  archload_op_fn prepare(const archload_call_options& options, Frame& frame) const;
  const Functions& first_to_accept(Frame& frame) const;
  bool is_accepted(const Functions& provider, Frame& frame) const;
  [[noreturn]] void fail_as_declined(Frame& frame) const;
  void run_with_outputs(const archload_call_options& options, Frame& frame, archload_value* args,
                        const archload_allocator* allocator) const;
  template <class Body>
  auto naming_the_op(Body body) const;
  uint64_t ask_scratch_bytes(const Functions& provider, const Frame& frame) const;
  void supply_scratch(uint64_t needed, const archload_call_options& options, Frame& frame) const;
  [[noreturn]] void fail_in_plugin(const Frame& frame, archload_status status) const;
  [[noreturn]] void fail_with(archload_status status, const std::string& problem) const;

  const archload_device device_;
  archload_op_fn plain_call_ = nullptr;  // set if there is nothing to ask first
  void* const state_;
  const Signature signature_;
  const std::string name_;
  const std::string why_no_more_;
  std::vector<Functions> providers_;
};

}  // namespace archload::host
