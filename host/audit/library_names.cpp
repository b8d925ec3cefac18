#include "audit/library_names.hpp"

#include "base/text.hpp"

namespace archload::host::audit {

std::string module_name_of(const std::string& file_name) {
  const Strings parts = split(file_name, ".");
  const bool has_prefix = parts.size() > 1 && (parts[1] == "so" || lowercase(parts[1]) == "dll") &&
                          parts[0].size() > 3 && parts[0].starts_with("lib");
  return has_prefix ? parts[0].substr(3) : parts[0];
}

}  // namespace archload::host::audit
