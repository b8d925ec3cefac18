#include "audit/library_names.hpp"

#include "base/text.hpp"

namespace archload::host::audit {

bool is_library_name(const std::string& file_name) {
  const size_t at = file_name.rfind(".so.");
  return file_name.ends_with(".so") ||
         (at != std::string::npos && !parse_dotted(file_name.substr(at + 4)).empty());
}

std::string module_name_of(const std::string& file_name) {
  const Strings parts = split(file_name, ".");
  const bool has_prefix =
      parts.size() > 1 && parts[1] == "so" && parts[0].size() > 3 && parts[0].starts_with("lib");
  return has_prefix ? parts[0].substr(3) : parts[0];
}

std::string original_soname(const std::string& soname) {
  constexpr size_t kHashDigits = 8;
  for (size_t at = 0; at + kHashDigits + 1 < soname.size(); ++at) {
    const size_t end = at + kHashDigits + 1;
    if ((soname[at] == '-' || soname[at] == '.') && soname[end] == '.' &&
        soname.find_first_not_of("0123456789abcdef", at + 1) == end) {
      return soname.substr(0, at) + soname.substr(end);
    }
  }
  return soname;
}

}  // namespace archload::host::audit
