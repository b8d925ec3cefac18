#include "os/environment.hpp"

#include "base/error.hpp"
#include "os/files.hpp"
#include "os/process.hpp"
#include "os/system.hpp"

namespace archload::host {
namespace {

std::string typed_folder(const std::string& typed) {
  const std::string home = os::environment(os::by_system("HOME", "USERPROFILE"));
  const bool from_home = !home.empty() && split(typed, os::kSlashes)[0] == "~";
  return os::absolute_path(from_home ? home + typed.substr(1) : typed);
}

}  // namespace

bool switch_from_environment(const char* variable, bool if_unset) {
  const std::string typed = os::environment(variable);
  const std::string value = lowercase(trim(typed));
  if (value.empty()) return if_unset;
  if (contains(Strings{"1", "true", "on", "yes", "y"}, value)) return true;
  if (contains(Strings{"0", "false", "off", "no", "n"}, value)) return false;
  fail(ARCHLOAD_INVALID_ARGUMENT, "{} is {}, which is neither on nor off. Set it to 1 or 0.",
       variable, in_quotes(typed));
}

std::string folder_from_environment(const char* variable) {
  const std::string typed = os::environment(variable);
  return trim(typed).empty() ? "" : typed_folder(std::string(trim(typed)));
}

Strings folders_from_environment(const char* variable) {
  Strings folders;
  for (const std::string& typed : split_list(os::environment(variable), os::kListSeparator)) {
    append_unique(folders, typed_folder(typed));
  }
  return folders;
}

}  // namespace archload::host
