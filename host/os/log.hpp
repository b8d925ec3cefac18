// Messages for standard error or the application's sink.
#pragma once

#include <archload/archload.h>
#include <fmt/core.h>

#include <string>
#include <utility>

namespace archload::host {

void set_log_sink(archload_log_sink sink, void* context);
void set_log_level(int level);

bool log_enabled(int level);
// Whether messages end up on a terminal, where a line can be redrawn.
bool logs_to_terminal();
void write_log(int level, const std::string& message);

template <class... Args>
void log_warning(fmt::format_string<Args...> format, Args&&... args) {
  if (!log_enabled(ARCHLOAD_LOG_WARN)) return;
  write_log(ARCHLOAD_LOG_WARN, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void log_debug(fmt::format_string<Args...> format, Args&&... args) {
  if (!log_enabled(ARCHLOAD_LOG_DEBUG)) return;
  write_log(ARCHLOAD_LOG_DEBUG, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace archload::host
