// The libraries of whatever is audited.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "audit/kernel_table.hpp"
#include "audit/wheel.hpp"
#include "binary/library_facts.hpp"

namespace archload::host::audit {

struct Library {
  std::string path{};     // on disk
  std::string shown{};    // within the package
  std::string variant{};  // its folder's name, if that is a variant folder
  uint64_t bytes = 0;
  LibraryFacts facts{};
  std::vector<Container> further_containers{};

  std::vector<const Library*> bundled{};      // what it needs from the package, directly or not
  Strings external{};                         // the sonames that it needs from elsewhere
  std::optional<KernelTable> kernel_table{};  // if kernels were asked for

  // The format of the system that would load it.
  Format system() const {
    return format_by_name(path) == Format::kPe || facts.format == Format::kPe ? Format::kPe
                                                                              : Format::kElf;
  }
  bool has_device_code() const { return !facts.code.containers.empty(); }

  // Its variant is the folder in `shown`.
  static Library read(const std::string& path, const std::string& shown);
};

// Whether a glob matches the path within the package, a folder above it, or the file's name.
bool is_excluded(const std::string& shown, const Strings& globs);

class Package {
 public:
  // One library. Throws HostError if there is no such file.
  static Package of_file(const std::string& path);
  // Every library under a folder, which may be an unpacked wheel.
  static Package of_folder(const std::string& folder, std::optional<Wheel> wheel, Strings excluded);

  Package(Package&&) = default;  // libraries point at each other, so no copies

  // The library at this path, by any of its names; null if it is not in the package.
  const Library* find(const std::string& path) const;
  // A path under the package's folder, without that folder.
  std::string shown(const std::string& path) const;

  std::string folder;  // absolute
  bool single_file = false;
  std::optional<Wheel> wheel;
  Strings excluded;  // globs of the files that are left out of `libraries`
  std::vector<Library> libraries;
  std::set<std::string> mixed_folders;  // those that hold more than libraries
  std::vector<Problem> problems;        // met while reading it

 private:
  Package() = default;
  void walk(const std::string& path, uint64_t depth, uint64_t& entries_seen);
  void add(Library library);
  void drop_windows_helpers();

  std::map<std::string, size_t> by_path_;  // which spares most searches the resolving of links
  std::map<std::string, size_t> by_location_;
};

}  // namespace archload::host::audit
