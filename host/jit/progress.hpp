// Telling the user that something slow is going on.
#pragma once

#include <future>
#include <string>

namespace archload::host {

// Logs the message. On a terminal, a line below it counts the seconds until this is destroyed.
class Progress {
 public:
  explicit Progress(const std::string& message);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

 private:
  std::promise<void> finished_;
  std::future<void> clock_;
};

}  // namespace archload::host
