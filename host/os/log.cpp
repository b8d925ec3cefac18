#include "os/log.hpp"

#include <atomic>
#include <cstdio>

#include "base/text.hpp"
#include "os/process.hpp"
#include "os/waiting.hpp"

namespace archload::host {
namespace {

struct Sink {
  archload_log_sink function = nullptr;
  void* context = nullptr;
};

os::Mutex sink_mutex;
Sink installed_sink;
std::atomic<int> level_from_code{-1};
thread_local bool is_in_sink = false;

struct BackFromSink {
  ~BackFromSink() { is_in_sink = false; }
};

Sink current_sink() {
  const std::lock_guard lock(sink_mutex);
  return installed_sink;
}

int level_from_environment() {
  const std::string typed = os::environment("ARCHLOAD_LOG");
  const std::string value = lowercase(trim(typed));
  if (value == "debug") return ARCHLOAD_LOG_DEBUG;
  if (contains(Strings{"off", "0", "false", "no", "none"}, value)) return ARCHLOAD_LOG_OFF;
  static std::atomic<bool> named{false};
  if (!contains(Strings{"", "warn", "warning", "1", "true", "on", "yes"}, value) &&
      !named.exchange(true)) {
    write_log(ARCHLOAD_LOG_WARN,
              "ARCHLOAD_LOG is " + in_quotes(typed) + ", not off, warn or debug. Using warn.");
  }
  return ARCHLOAD_LOG_WARN;
}

}  // namespace

void set_log_sink(archload_log_sink sink, void* context) {
  const std::lock_guard lock(sink_mutex);
  installed_sink = {sink, context};
}

void set_log_level(int level) { level_from_code = level; }

bool log_enabled(int level) {
  const int chosen = level_from_code;
  return level <= (chosen >= 0 ? chosen : level_from_environment());
}

bool logs_to_terminal() { return current_sink().function == nullptr && os::is_terminal(stderr); }

void write_log(int level, const std::string& message) {
  const std::string safe = printable_lines(message);
  const Sink sink = current_sink();
  const os::InApplication calling;
  // A sink that loads would otherwise be told of that load, and load again, without end.
  if (sink.function != nullptr && !is_in_sink) {
    is_in_sink = true;
    const BackFromSink back;
    sink.function(sink.context, level, safe.c_str());
  } else if (!is_in_sink || level == ARCHLOAD_LOG_WARN) {
    std::fprintf(stderr, "archload: %s\n", safe.c_str());
  }
}

}  // namespace archload::host
