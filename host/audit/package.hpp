// The libraries of whatever is audited.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "audit/library.hpp"
#include "audit/wheel.hpp"

namespace archload::host::audit {

// Whether a glob matches the path within the package, a folder above it, or the file's name.
bool is_excluded(const std::string& shown, const Strings& globs);

// What to read of a package.
struct Interest {
  Strings excluded{};  // globs of the files that are left out
  std::vector<Version> gpus{};
  Strings device_wheels{};  // of any split wheels
};

class Package {
 public:
  // One file. Throws HostError if there is no such file.
  static Package of_file(const std::string& path, const Interest& interest);
  // Every library, and all other device code, under a folder, which may be an unpacked wheel.
  static Package of_folder(const std::string& folder, std::optional<Wheel> wheel,
                           const Interest& interest);
  // Files that were read before.
  static Package of_libraries(const std::string& folder, std::vector<Library> libraries);

  Package(Package&&) = default;  // libraries point at each other, so no copies

  // The library at this path, by any of its names; null if it is not in the package.
  const Library* find(const std::string& path) const;
  // Whether the path is a library's name only once the package is installed.
  bool is_alias(const std::string& path) const { return aliases_.contains(path); }
  // A path under the package's folder, without that folder.
  std::string shown(const std::string& path) const;
  // The entries of a folder that start so, in any case. Each folder is listed once.
  Strings entries_starting(const std::string& listed, const std::string& prefix) const;

  std::string folder;  // absolute
  bool single_file = false;
  std::optional<Wheel> wheel;
  Strings excluded;  // globs of the files that are left out of `libraries`
  std::vector<Library> libraries;
  std::set<std::string> mixed_folders;  // those that hold more than libraries
  std::vector<Problem> problems;        // met while reading it

 private:
  struct Listing {
    Strings files;
    uint64_t entries = 0;
    uint64_t libraries = 0;
  };

  Package() = default;
  void walk(const std::string& path, uint64_t depth, Listing& listing);
  void drop_windows_helpers();
  void index_libraries();

  std::map<std::string, size_t> by_path_;  // which spares most searches the resolving of links
  std::map<std::string, size_t> by_location_;
  std::map<std::string, std::string> aliases_;
  mutable std::map<std::string, std::multimap<std::string, std::string>> listings_;
};

// Unpacks a wheel or a conda package for as long as `use` runs. Long work should call `carry_on`,
// which throws after Ctrl-C. Throws HostError.
using CarryOn = std::function<void()>;
void open_package(const std::string& path, const Interest& interest,
                  const std::function<void(Package, const CarryOn&)>& use);

}  // namespace archload::host::audit
