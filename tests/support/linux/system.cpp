#include "support/system.hpp"

#include <cstdlib>

#include "support/libraries.hpp"

namespace archload::test {

std::string native(const std::string& text) { return text; }

std::string as_on_linux(const std::string& text) { return text; }

std::optional<std::string> get_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

void set_variable(const std::string& name, const std::optional<std::string>& value) {
  value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
}

Result compile_library(const std::string& path, Arguments command, const Arguments& flags) {
  command.insert(command.end(), {"-fPIC", "-Wl,--no-as-needed", "-Xlinker",
                                 "-soname=" + path.substr(path.rfind('/') + 1)});
  command.insert(command.end(), flags.begin(), flags.end());
  return run(command);
}

}  // namespace archload::test
