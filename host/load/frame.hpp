// A call frame together with the places where the plugin leaves its error and its result.
#pragma once

#include <archload/plugin.h>

#include <cstdio>
#include <string>

#include "base/text.hpp"

namespace archload::host {

class Outputs;

class Frame {
 public:
  Frame(archload_device device, const archload_value* args, size_t arg_count, void* state,
        void* stream)
      : raw{sizeof raw, static_cast<uint32_t>(arg_count),
            args,       device,
            stream,     state,
            nullptr,    0,
            set_error,  this,
            &result,    allocate_output} {
    error_[0] = '\0';
  }
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

  void clear_error() { error_[0] = '\0'; }

  std::string error(archload_status status) const {
    if (error_[0] != '\0') return printable_lines(error_);
    return "failed with status " + std::to_string(status) + " and no message";
  }

  archload_frame raw;
  archload_value result;       // set only for an op that returns a scalar
  Outputs* outputs = nullptr;  // null where the op has nothing to allocate

 private:
  static void set_error(const archload_frame* frame, const char* message) {
    auto* self = static_cast<Frame*>(frame->error_context);
    std::snprintf(self->error_, sizeof self->error_, "%s", message != nullptr ? message : "");
  }

  static archload_status allocate_output(const archload_frame* frame, uint32_t position,
                                         const int64_t* shape, int32_t ndim,
                                         const archload_tensor** tensor) noexcept;

  char error_[1024];
};

}  // namespace archload::host
