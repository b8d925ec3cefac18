// Giving up and taking the GIL.
//
// Every call into the host gives it up. Besides letting other threads run, that prevents a
// deadlock: the host logs, and so needs the GIL, while it holds its own locks.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <thread>

namespace archload::python {

// Before 3.14, Python ends a daemon thread that asks for the GIL during exit by unwinding its
// stack, which aborts the process at the first C++ frame that cannot throw. It waits here instead.
template <class Action>
auto wait_forever_if_exiting(Action take_gil) noexcept {
  try {
    return take_gil();
  } catch (...) {
    for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    wait_forever_if_exiting([this] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

class WithGil {
 public:
  WithGil() = default;
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_ = wait_forever_if_exiting(PyGILState_Ensure);
};

template <class Action>
auto without_gil(Action action) {
  const WithoutGil released;
  return action();
}

}  // namespace archload::python
