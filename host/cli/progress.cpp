#include "cli/progress.hpp"

#include <chrono>

#include "os/interruption.hpp"
#include "os/process.hpp"

namespace archload::host::cli {
namespace {

// One line on a terminal's standard error, rewritten ten times a second and wiped at the end.
class ProgressLine {
 public:
  ~ProgressLine() { std::fputs(on_terminal_ ? "\r\033[K" : "", stderr); }

  void show(const std::string& step, double fraction) {
    constexpr size_t kWidth = 70;
    const auto now = std::chrono::steady_clock::now();
    if (!on_terminal_ || now - shown_ < std::chrono::milliseconds(100)) return;
    shown_ = now;
    std::fprintf(stderr, "\r%3.0f%% %s\033[K", std::min(fraction, 1.0) * 100,
                 printable(step.substr(0, kWidth)).c_str());
  }

 private:
  bool on_terminal_ = os::is_terminal(stderr);
  std::chrono::steady_clock::time_point shown_;
};

}  // namespace

void run_with_progress(const std::function<void(const host::slim::Monitor&)>& work) {
  const os::DeferredInterruption interruption;
  bool interrupted = false;
  try {
    ProgressLine progress;
    work([&](const std::string& step, double fraction) {
      interrupted = true;
      interruption.throw_if_waiting();
      interrupted = false;
      progress.show(step, fraction);
    });
  } catch (const std::exception&) {
    if (interrupted) std::fputs("archload: interrupted, and nothing was changed.\n", stderr);
    throw;
  }
}

}  // namespace archload::host::cli
