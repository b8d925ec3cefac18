// The exception of the host's own code. The C API turns it into a status.
#pragma once

#include <archload/types.h>
#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace archload::host {

class HostError : public std::runtime_error {
 public:
  HostError(archload_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}

  archload_status status() const { return status_; }

 private:
  archload_status status_;
};

template <class... Args>
[[noreturn]] void fail(archload_status status, fmt::format_string<Args...> format, Args&&... args) {
  throw HostError(status, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace archload::host
