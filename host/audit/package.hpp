// The libraries of whatever is audited.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "audit/wheel.hpp"
#include "binary/library_facts.hpp"

namespace archload::host::audit {

struct Library {
  std::string path{};     // on disk
  std::string shown{};    // within the package
  std::string variant{};  // its folder's name, if that is a variant folder
  uint64_t bytes = 0;
  LibraryFacts facts{};

  std::vector<const Library*> bundled{};  // what it needs from the package, directly or not
  Strings external{};                     // the sonames that it needs from elsewhere

  bool has_device_code() const { return !facts.code.containers.empty(); }
};

class Package {
 public:
  // One library. Throws HostError if there is no such file.
  static Package of_file(const std::string& path);
  // Every library under a folder, which may be an unpacked wheel.
  static Package of_folder(const std::string& folder, std::optional<Wheel> wheel);

  Package(Package&&) = default;  // libraries point at each other, so no copies

  // The library at this path, by any of its names; null if it is not in the package.
  const Library* find(const std::string& path) const;
  // A path under the package's folder, without that folder.
  std::string shown(const std::string& path) const;

  std::string folder;  // absolute
  bool single_file = false;
  std::optional<Wheel> wheel;
  std::vector<Library> libraries;
  std::vector<Problem> problems;  // met while reading it

 private:
  Package() = default;
  void walk(const std::string& path, uint64_t depth, uint64_t& entries_seen);
  void add(const std::string& path, LibraryFacts facts);

  std::map<std::string, size_t> by_location_;
};

}  // namespace archload::host::audit
