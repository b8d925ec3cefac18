#include "os/waiting.hpp"

#include <algorithm>
#include <thread>

namespace archload::host::os {

using Clock = std::chrono::steady_clock;

struct Worker {
  static constexpr Clock::time_point kNever = Clock::time_point::max();
  std::atomic<Clock::time_point> in_application_since{kNever};
};

namespace {

constexpr std::chrono::seconds kHeldUpAfter{2};

thread_local Worker this_worker;
Mutex tasks_mutex;

struct Check {
  InterruptCheck function = nullptr;
  void* context = nullptr;
};

Mutex check_mutex;
Check installed_check;

Check current_check() {
  const std::lock_guard lock(check_mutex);
  return installed_check;
}

}  // namespace

void set_interrupt_check(InterruptCheck check, void* context) {
  const std::lock_guard lock(check_mutex);
  installed_check = {check, context};
}

void throw_if_interrupted() {
  const Check check = current_check();
  if (check.function == nullptr) return;
  const InApplication calling;
  if (check.function(check.context) != 0) throw Interrupted();
}

void pause(std::chrono::milliseconds time) {
  const ForksAllowed waiting;
  std::this_thread::sleep_for(time);
  throw_if_interrupted();
}

InApplication::InApplication()
    : outer_start_(this_worker.in_application_since.exchange(Clock::now())) {}

InApplication::~InApplication() { this_worker.in_application_since = outer_start_; }

Turn::Turn(Task& task) : task_(task) {
  for (std::chrono::milliseconds time{1}; !try_take();
       time = std::min(2 * time, kInterruptCheckInterval)) {
    pause(time);
  }
}

bool Turn::try_take() {
  const std::lock_guard lock(tasks_mutex);
  const Worker* holder = task_.generation_ == fork_generation() ? task_.worker_ : nullptr;
  if (holder != nullptr && holder != &this_worker &&
      holder->in_application_since.load() > Clock::now() - kHeldUpAfter) {
    return false;
  }
  task_.worker_ = &this_worker;
  task_.generation_ = fork_generation();
  return true;
}

Turn::~Turn() {
  const std::lock_guard lock(tasks_mutex);
  if (task_.worker_ == &this_worker) task_.worker_ = nullptr;
}

}  // namespace archload::host::os
