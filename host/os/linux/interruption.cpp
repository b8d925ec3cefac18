#include "os/interruption.hpp"

#include <csignal>
#include <stdexcept>

namespace archload::host::os {
namespace {

// Returns whether it was blocked before.
bool change_mask(int how, int number) {
  sigset_t signals;
  sigset_t before;
  sigemptyset(&signals);
  sigaddset(&signals, number);
  pthread_sigmask(how, &signals, &before);
  return sigismember(&before, number) == 1;
}

}  // namespace

DeferredInterruption::DeferredInterruption() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;  // as under nohup
    if (!change_mask(SIG_BLOCK, number)) deferred_.push_back(number);
  }
}

DeferredInterruption::~DeferredInterruption() {
  for (const int number : deferred_) change_mask(SIG_UNBLOCK, number);
}

void DeferredInterruption::throw_if_waiting() const {
  sigset_t waiting;
  sigpending(&waiting);
  for (const int number : deferred_) {
    if (sigismember(&waiting, number) == 1) throw std::runtime_error("interrupted");
  }
}

}  // namespace archload::host::os
