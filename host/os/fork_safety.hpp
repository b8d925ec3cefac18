// Keeping the host usable in a forked child, which inherits memory and locks but only one thread.
//
// Use Mutex for std::mutex, Lazy for a function's static, and ForkGuard around calls into the
// system loader, whose own lock and lists a child inherits as they are.
#pragma once

#include <atomic>
#include <mutex>

namespace archload::host::os {

// While one lives, a fork by another thread waits. It waits ten seconds at most, as a library's
// constructor may need a lock that the forking thread holds. Guards nest.
class ForkGuard {
 public:
  ForkGuard();
  ~ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
};

// Suspends this thread's guards, for a wait or a call into the application.
class ForksAllowed {
 public:
  ForksAllowed();
  ~ForksAllowed();
  ForksAllowed(const ForksAllowed&) = delete;
  ForksAllowed& operator=(const ForksAllowed&) = delete;

 private:
  int suspended_;
};

// Above 0, and greater in a child than in its parent.
int fork_generation();

// Guards against forks while it is held, and is free in a child. Don't log under it: a sink can
// call back into the host.
class Mutex {
 public:
  void lock();
  void unlock();

 private:
  std::atomic<int> locked_in_generation_{0};
};

// A value made on first use. It is never destroyed, as other threads may use it during exit. A
// static Lazy needs no initialiser to run, so the compiler gives it no hidden lock.
template <class Value>
class Lazy {
 public:
  template <class Make>
  Value& get(Make make) {
    if (value_ == nullptr) {
      const std::lock_guard lock(mutex_);
      if (value_ == nullptr) value_ = new Value(make());
    }
    return *value_;
  }

  Value& get() {
    return get([] { return Value(); });
  }

 private:
  Mutex mutex_;
  std::atomic<Value*> value_{nullptr};
};

}  // namespace archload::host::os
