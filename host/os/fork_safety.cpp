#include "os/fork_safety.hpp"

#include <chrono>
#include <thread>
#include <utility>
#include "os/process.hpp"

namespace archload::host::os {
namespace {

constexpr std::chrono::seconds kLongestForkDelay{10};
constexpr std::chrono::microseconds kForkPollInterval{100};

std::atomic<int> generation{1};
std::atomic<int> guarded_threads{0};
std::atomic<int> forking_threads{0};
thread_local int guards_of_thread = 0;

void begin_guarding() {
  for (;;) {
    ++guarded_threads;
    const int forking = forking_threads;
    if (forking == 0) return;
    --guarded_threads;
    forking_threads.wait(forking);
  }
}

void add_guard() {
  if (guards_of_thread++ == 0) begin_guarding();
}

void drop_guard() {
  if (--guards_of_thread == 0) --guarded_threads;
}

int own_share() { return guards_of_thread > 0 ? 1 : 0; }

void before_fork() {
  ++forking_threads;
  const auto deadline = std::chrono::steady_clock::now() + kLongestForkDelay;
  while (guarded_threads > own_share() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(kForkPollInterval);
  }
}

void after_fork_in_parent() {
  --forking_threads;
  forking_threads.notify_all();
}

void after_fork_in_child() {
  ++generation;
  forking_threads = 0;
  guarded_threads = own_share();
}

[[maybe_unused]] const bool kRegistered =
    call_around_forks(before_fork, after_fork_in_parent, after_fork_in_child);

}  // namespace

ForkGuard::ForkGuard() { add_guard(); }

ForkGuard::~ForkGuard() { drop_guard(); }

ForksAllowed::ForksAllowed() : suspended_(std::exchange(guards_of_thread, 0)) {
  if (suspended_ > 0) --guarded_threads;
}

ForksAllowed::~ForksAllowed() {
  if (suspended_ > 0) begin_guarding();
  guards_of_thread = suspended_;
}

int fork_generation() { return generation; }

void Mutex::lock() {
  add_guard();
  const int now = generation;
  while (locked_in_generation_.exchange(now) == now) locked_in_generation_.wait(now);
}

void Mutex::unlock() {
  locked_in_generation_ = 0;
  locked_in_generation_.notify_all();
  drop_guard();
}

}  // namespace archload::host::os
