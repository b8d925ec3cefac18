// Letting a command tidy up before Ctrl-C ends it. For programs of one thread.
#pragma once

#include <vector>

namespace archload::host::os {

// While one lives, the signals that ask a program to end wait. They take effect when it is
// destroyed.
class DeferredInterruption {
 public:
  DeferredInterruption();
  ~DeferredInterruption();
  DeferredInterruption(const DeferredInterruption&) = delete;
  DeferredInterruption& operator=(const DeferredInterruption&) = delete;

  void throw_if_waiting() const;

 private:
  std::vector<int> deferred_;
};

}  // namespace archload::host::os
