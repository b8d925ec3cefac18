// Running programs, with no shell and none of the variables that would change what archload does.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "support/files.hpp"

namespace archload::test {

using Arguments = std::vector<std::string>;
using Environment = std::map<std::string, std::string>;

struct RunOptions {
  Environment environment{};
  std::string directory{};
  bool unprivileged = false;  // permission bits apply, even when the tests run as root
  unsigned timeout_seconds = 300;
};

struct Result {
  int status = -1;  // 128 + the signal, if one ended it
  std::string out;
  std::string err;

  std::string first_line() const { return out.substr(0, out.find('\n')); }
  std::string all() const { return out + err; }
};

// Leads its own process group, which is killed if nobody waits for it.
class Process {
 public:
  explicit Process(const Arguments& command, const RunOptions& options = {});
  ~Process();

  pid_t pid() const { return pid_; }
  Result wait();

 private:
  TempDir output_;
  pid_t pid_ = -1;
  // On Windows.
  [[maybe_unused]] void* handle_ = nullptr;
  [[maybe_unused]] unsigned timeout_seconds_ = 0;
};

// "NAME=value" for each variable that a child gets.
Arguments child_entries(Environment environment, const Arguments& own_entries);

std::string own_program();

Result run(const Arguments& command, const RunOptions& options = {});

// Runs the archload command of the build tree.
Result run_archload(Arguments arguments, const RunOptions& options = {});

// For a test that depends on what is once-per-process, such as the driver. Start it with
//   if (!in_own_process(environment)) return;
// The first process runs the test again in a second, and takes over its result.
bool in_own_process(const Environment& environment = {});

}  // namespace archload::test
