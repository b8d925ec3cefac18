// This process and the system it runs on.
#pragma once

#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>
#include <vector>

namespace archload::host::os {

// A privileged (set-user-ID) process sees no variables, as they choose the code that it loads.
std::optional<std::string> find_environment(const char* name);
std::vector<std::string> environment_names();
// Empty when unset. On Windows it has no quotes, which cmd.exe leaves in `set NAME="a b"`.
std::string environment(const char* name);

bool is_terminal(std::FILE* stream);

std::string executable_path();
// Whether the file that holds this code is a program, rather than libarchload.
bool is_built_into_program();
// The name that this file was loaded or started by, then those that its links lead through.
std::vector<std::string> own_module_names();

// Names this process among all that can share a folder, on any machine and in any container.
std::string process_tag();
// Whether the process of that tag is known to be gone. It never is for another machine's.
bool has_ended(const std::string& tag);

// Returns whether they will be called. Any may be null.
bool call_around_forks(void (*before)(), void (*in_parent)(), void (*in_child)());

// Lives as long as a program's main(). On Windows, it has the arguments and the console use UTF-8.
class Utf8Program {
 public:
  Utf8Program(int argc, char** argv);
  ~Utf8Program();
  Utf8Program(const Utf8Program&) = delete;
  Utf8Program& operator=(const Utf8Program&) = delete;

  std::vector<std::string> arguments;

 private:
  [[maybe_unused]] unsigned previous_code_page_ = 0;
};

// ELF's number for the processor that this code runs on.
uint16_t native_machine();

// "Linux 6.8.0 x86_64, glibc 2.39"
std::string system_description();

}  // namespace archload::host::os
