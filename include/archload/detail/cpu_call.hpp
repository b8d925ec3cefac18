// Tells launch_guard.hpp that this thread is in an op that was called for the CPU.
#pragma once

#include <archload/plugin.h>

namespace archload::detail {

struct ARCHLOAD_HIDDEN_ CpuCall {
  explicit CpuCall(const archload_frame* called) : frame(called), outer(current) { current = this; }
  ~CpuCall() { current = outer; }
  CpuCall(const CpuCall&) = delete;
  CpuCall& operator=(const CpuCall&) = delete;

  static inline thread_local CpuCall* current = nullptr;

  const archload_frame* frame;
  CpuCall* outer;
  bool copied_a_tensor = false;  // to a GPU, so the op knows where its tensors are
  bool launch_was_refused = false;
};

}  // namespace archload::detail
