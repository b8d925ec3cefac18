// What the host's tests share.
#pragma once

#include <archload/archload.hpp>
#include <cstdlib>
#include <mutex>
#include <string>
#include <vector>

#include "support/libraries.hpp"
#include "support/matchers.hpp"
#include "support/stand_in.hpp"

namespace archload::test {

using Names = std::vector<std::string>;

inline constexpr const char* kTestRoot = ARCHLOAD_TEST_BUILD_DIR "/tests/plugins";
inline constexpr bool kHaveNvcc = sizeof(ARCHLOAD_TEST_NVCC) > 1;

inline Options rooted(const std::string& root, Options options = {}) {
  options.roots.push_back(root);
  return options;
}

inline std::string relative_to(const TempDir& dir, const std::string& path) {
  return path.starts_with(dir.path()) ? as_on_linux(path.substr(dir.path().size() + 1)) : path;
}

inline std::string chosen_in(const TempDir& dir, const Report& report) {
  return report.chosen() ? relative_to(dir, report.chosen()->path) : "nothing";
}

// "sm90/demo.so arch ok", for each candidate.
inline Names listing(const TempDir& dir, const Report& report) {
  Names lines;
  for (const Candidate& candidate : report.candidates()) {
    lines.push_back(relative_to(dir, candidate.path) + " " + candidate.tier + " " +
                    candidate.verdict);
  }
  return lines;
}

inline std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }

// Calls an op that writes one int32. Only FakePlugin's ops can be told that it is on a GPU.
inline int32_t call_for_int(const Plugin& plugin, Device device, const char* op = "identify") {
  int32_t result = -1;
  plugin.op(op)(TensorView(&result, device, {1}));
  return result;
}

// The error that `body` throws, or one with the code ARCHLOAD_OK.
template <class Body>
Error error_of(Body body) {
  try {
    body();
  } catch (const Error& error) {
    return error;
  }
  return {ARCHLOAD_OK, "nothing was thrown"};
}

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value)
      : name_(name), old_(get_variable(name)) {
    set_variable(name, value);
  }
  ~ScopedVariable() { set_variable(name_, old_); }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;

 private:
  const char* name_;
  std::optional<std::string> old_;
};

class LogCapture {
 public:
  LogCapture() { archload_set_log_sink(receive, this); }
  ~LogCapture() { archload_set_log_sink(nullptr, nullptr); }
  LogCapture(const LogCapture&) = delete;
  LogCapture& operator=(const LogCapture&) = delete;

  Names warnings;
  Names debug;

 private:
  static void receive(void* context, int32_t level, const char* message) {
    auto& self = *static_cast<LogCapture*>(context);
    const std::lock_guard lock(self.mutex_);
    (level == ARCHLOAD_LOG_WARN ? self.warnings : self.debug).emplace_back(message);
  }

  std::mutex mutex_;
};

// The three default variants, with the images that common_ops has, and the ids 90, 100 and 1.
inline void build_default_variants(const std::string& root) {
  FakePlugin{.id = "90", .math = "fast", .cpu = false, .containers = {{"sass 90a"}}}.build(
      root + "/sm90/demo.so");
  FakePlugin{.id = "100",
             .containers = {{"sass 75", "sass 80", "sass 87", "sass 88", "sass 90", "sass 100",
                             "sass 110", "sass 120"}}}
      .build(root + "/sm100/demo.so");
  FakePlugin{.id = "1", .containers = {{"ptx 75"}}}.build(root + "/generic/demo.so");
}

}  // namespace archload::test
