// Running other programs. No shell reads their arguments.
//
// They and all that they start are stopped if this process ends, however it ends, if its process
// group is interrupted, and if the wait for them throws os::Interrupted.
#pragma once

#include <string>
#include <vector>

#include "base/text.hpp"

namespace archload::host::os {

struct Finished {
  bool succeeded = false;
  bool exited = false;       // rather than being killed, or never starting
  std::string ending;        // "exited with status 1"
  std::string output;        // standard output and error together, cut off after 1 MiB
  bool interrupted = false;  // by a signal to this process's group, such as Ctrl-C
};

// `command[0]` is a path. `variables`, as "NAME=value", are laid over this process's environment.
Finished run_program(const Strings& command, const Strings& variables = {});

// Starts them in order, and starts no more after a failure. There is a result for each.
std::vector<Finished> run_programs(const std::vector<Strings>& commands, const Strings& variables,
                                   size_t most_at_once);

// Runs it in place of this program. Throws std::system_error if it cannot.
[[noreturn]] void replace_process(Strings command);

}  // namespace archload::host::os
