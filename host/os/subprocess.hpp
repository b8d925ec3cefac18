// Running another program, without a shell.
#pragma once

#include <string>

#include "base/text.hpp"

namespace archload::host::os {

struct Finished {
  bool succeeded = false;
  bool exited = false;  // rather than being killed, or never starting
  std::string ending;   // "exited with status 1"
  std::string output;   // standard output and error together, cut off after 1 MiB
};

// `command[0]` is a path. `variables`, as "NAME=value", are laid over this process's environment.
Finished run_program(const Strings& command, const Strings& variables = {});

}  // namespace archload::host::os
