#include "os/interruption.hpp"

#include <atomic>
#include <csignal>
#include <stdexcept>

namespace archload::host::os {
namespace {

std::atomic<int> waiting_signal{0};

// The C runtime forgets a handler as it calls it.
void note_signal(int number) {
  waiting_signal = number;
  std::signal(number, note_signal);
}

}  // namespace

DeferredInterruption::DeferredInterruption() {
  for (const int number : {SIGINT, SIGBREAK}) {
    const auto before = std::signal(number, note_signal);
    if (before == SIG_DFL) {
      deferred_.push_back(number);
    } else {
      std::signal(number, before);
    }
  }
}

DeferredInterruption::~DeferredInterruption() {
  for (const int number : deferred_) std::signal(number, SIG_DFL);
  if (!deferred_.empty() && waiting_signal != 0) std::raise(waiting_signal);
}

void DeferredInterruption::throw_if_waiting() const {
  if (!deferred_.empty() && waiting_signal != 0) throw std::runtime_error("interrupted");
}

}  // namespace archload::host::os
