// Long waits, which the application can interrupt, and which hold up neither a fork nor a sink.
#pragma once

#include <chrono>
#include <cstdint>

#include "base/error.hpp"
#include "os/fork_safety.hpp"

namespace archload::host::os {

constexpr std::chrono::milliseconds kInterruptCheckInterval{25};

// Ends the whole load: it is no candidate's verdict, and is never remembered.
class Interrupted : public HostError {
 public:
  Interrupted() : HostError(ARCHLOAD_INTERRUPTED, "the load was interrupted") {}
};

using InterruptCheck = int32_t (*)(void* context);
void set_interrupt_check(InterruptCheck check, void* context);

// Asks the application's check. Throws Interrupted.
void throw_if_interrupted();

// One step of a wait. Throws Interrupted.
void pause(std::chrono::milliseconds time = kInterruptCheckInterval);

// Lives while this thread runs the application's code, which may fork, block or call the host.
class InApplication {
 public:
  InApplication();
  ~InApplication();

 private:
  ForksAllowed forks_allowed_;
  std::chrono::steady_clock::time_point outer_start_;
};

struct Worker;

// Slow work that one thread should do while the others wait, such as a load or a build.
class Task {
  friend class Turn;
  const Worker* worker_ = nullptr;
  int generation_ = 0;
};

// Waits for a task to be free, and holds it. Forks wait too, except during long waits.
//
// This spares repeated work, and is no mutex. A task is taken over from a thread that a fork left
// behind, and from one that is held up in the application, which may be waiting for this thread.
// So publish the result under a Mutex, and let the first one stand.
class Turn {
 public:
  // Throws Interrupted.
  explicit Turn(Task& task);
  ~Turn();

 private:
  bool try_take();

  ForkGuard guard_;
  Task& task_;
};

}  // namespace archload::host::os
