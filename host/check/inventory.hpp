// What an environment holds.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "audit/library.hpp"
#include "check/environment.hpp"

namespace archload::host::checking {

struct UnreadFile {
  std::string shown;
  std::string cause;  // follows the name
};

struct Inventory {
  std::vector<audit::Library> with_code;  // and those that are broken, which may have had some
  std::multimap<std::string, audit::Library> other_libraries;  // by name
  std::multimap<std::string, std::string> links;  // to libraries: by name, where they lead
  Strings records;                                // the installers' lists of files
  std::vector<UnreadFile> unread;                 // those that nothing shows to matter
};

// Throws HostError for one that is over the limits.
Inventory take_inventory(const Environment& environment, const std::vector<Version>& gpus);

}  // namespace archload::host::checking
