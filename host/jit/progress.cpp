#include "jit/progress.hpp"

#include <chrono>
#include <cstdio>

#include "base/text.hpp"
#include "os/log.hpp"

namespace archload::host {
namespace {

void show_clock(const std::future<void>& finished) {
  using std::chrono::steady_clock;
  const steady_clock::time_point start = steady_clock::now();
  const auto seconds = [&] {
    return std::chrono::duration<double>(steady_clock::now() - start).count();
  };
  while (finished.wait_for(std::chrono::milliseconds(100)) == std::future_status::timeout) {
    std::fprintf(stderr, "archload: %.1f s\r", seconds());
  }
  std::fprintf(stderr, "archload: took %.1f s\n", seconds());
}

}  // namespace

Progress::Progress(const std::string& message) {
  log_warning("{}", printable(message));
  if (log_enabled(ARCHLOAD_LOG_WARN) && logs_to_terminal()) {
    clock_ = std::async(std::launch::async, show_clock, finished_.get_future());
  }
}

Progress::~Progress() { finished_.set_value(); }

}  // namespace archload::host
