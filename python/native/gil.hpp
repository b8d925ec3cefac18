// Giving up and taking the GIL.
//
// Every call into the host gives it up. Besides letting other threads run, that prevents a
// deadlock: the host logs, and so needs the GIL, while other threads wait for its load.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <exception>
#include <memory>
#include <thread>
#include <type_traits>
#include <utility>

namespace archload::python {

[[noreturn]] inline void wait_forever() {
  for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
}

// Before 3.14, Python ends a daemon thread that asks for the GIL during exit by unwinding its
// stack, which aborts the process at the first C++ frame that cannot throw. It waits here instead.
template <class Action>
auto wait_forever_if_exiting(Action take_gil) noexcept {
  try {
    return take_gil();
  } catch (...) {
    wait_forever();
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

// For the host's callbacks. Python's own code gives up the GIL now and then, and asks for it again.
template <class Action>
auto with_gil(Action run_python) {
  const WithGil held;
  try {
    return run_python();
  } catch (const std::exception&) {
    throw;
  } catch (...) {
    wait_forever();
  }
}

// What a signal handler raised while the host was at work on this thread, such as
// KeyboardInterrupt. No exception can pass through the host, so it waits here.
inline thread_local nanobind::python_error* interruption = nullptr;

inline void throw_if_interrupted() {
  if (interruption == nullptr) [[likely]]
    return;
  const std::unique_ptr<nanobind::python_error> error(std::exchange(interruption, nullptr));
  throw std::move(*error);
}

// Throws the interruption, if one came, in place of the host's answer.
template <class Action>
auto without_gil(Action action) {
  const auto run = [&] {
    try {
      const WithoutGil released;
      return action();
    } catch (const std::exception&) {
      throw_if_interrupted();
      throw;
    }
  };
  if constexpr (std::is_void_v<decltype(action())>) {
    run();
    throw_if_interrupted();
  } else {
    auto result = run();
    throw_if_interrupted();
    return result;
  }
}

}  // namespace archload::python
