#include "audit/package.hpp"

#include <algorithm>
#include <utility>

#include "audit/library_names.hpp"
#include "audit/limits.hpp"
#include "base/error.hpp"
#include "base/target.hpp"
#include "binary/object_file.hpp"
#include "images/further_containers.hpp"
#include "os/files.hpp"
#include "os/links.hpp"

namespace archload::host::audit {
namespace {

// Equal for libNAME.so and libNAME.so.1, but not for one file linked into two variant folders.
std::string location_of(const std::string& path) {
  const std::string folder = os::parent_path(path);
  return os::file_name(folder) + '\n' + os::real_path(folder) + '\n' + os::real_path(path);
}

// Development packages name such a text file libNAME.so, for the linker alone.
bool is_linker_script(const std::string& path) {
  try {
    const std::string text = os::read_file(path, 4096);
    return text.starts_with("INPUT") || text.starts_with("GROUP") || text.starts_with("/* GNU ld");
  } catch (const os::UnreadableFile&) {
    return false;
  }
}

}  // namespace

Library Library::read(const std::string& path, const std::string& shown) {
  const std::string folder = folded(os::file_name(os::parent_path(shown)), format_by_name(path));
  const std::optional<os::FileIdentity> identity = os::identify(path);
  Library library{.path = path,
                  .shown = shown,
                  .variant = is_variant_folder(folder) ? folder : "",
                  .bytes = identity ? static_cast<uint64_t>(identity->size) : 0,
                  .facts = read_any_library(path)};
  if (!library.facts.defect && library.facts.code.complete) {
    library.further_containers = read_further_containers(*open_object_file(FileBytes(path)));
  }
  return library;
}

bool is_excluded(const std::string& shown, const Strings& globs) {
  return std::any_of(globs.begin(), globs.end(), [&](const std::string& typed) {
    std::string glob = os::comparable(typed);
    if (glob.starts_with("./")) glob.erase(0, 2);
    if (glob.ends_with('/')) glob.pop_back();
    return os::matches_glob(glob, shown) || os::matches_glob(glob + "/*", shown) ||
           os::matches_glob(glob, os::file_name(shown));
  });
}

Package Package::of_file(const std::string& path) {
  Package package;
  package.folder = os::parent_path(os::absolute_path(path));
  package.single_file = true;
  if (!os::is_file(path)) inspect_library(path);  // which says what it is instead
  package.add(Library::read(os::absolute_path(path), os::absolute_path(path)));
  package.libraries[0].shown = path;
  return package;
}

Package Package::of_folder(const std::string& folder, std::optional<Wheel> wheel,
                           Strings excluded) {
  Package package;
  package.folder = os::real_path(folder);
  package.excluded = std::move(excluded);
  if (wheel) {
    package.problems = wheel->problems;
    package.mixed_folders = wheel->mixed_folders;
  }
  package.wheel = std::move(wheel);
  uint64_t entries_seen = 0;
  package.walk(package.folder, 0, entries_seen);
  package.drop_windows_helpers();
  return package;
}

void Package::walk(const std::string& path, uint64_t depth, uint64_t& entries_seen) {
  std::string problem;
  const Strings entries = os::list_folder(path, &problem);
  if (!problem.empty()) {
    problems.push_back({"unreadable", Severity::kError,
                        fmt::format("{} cannot be listed: {}.", shown(path), problem)});
  }
  entries_seen += entries.size();
  if (depth > limits::kFolderDepth || entries_seen > limits::kEntries ||
      libraries.size() > limits::kLibraries) {
    fail(ARCHLOAD_UNUSABLE,
         "{} is over the limit of {} entries, {} libraries or {} levels. Audit a folder inside it.",
         printable(folder), limits::kEntries, limits::kLibraries, limits::kFolderDepth);
  }
  for (const std::string& entry : entries) {
    const std::string child = os::join_path(path, entry);
    const bool wanted = is_library_file_name(entry) && !is_excluded(shown(child), excluded);
    if (!wanted || os::is_link(child)) mixed_folders.insert(shown(path));
    if (!os::is_folder(child)) {
      if (!wanted || find(child) != nullptr || is_linker_script(child)) continue;
      Library library = Library::read(child, child);
      library.shown = shown(child);
      add(std::move(library));
    } else if (!os::is_link(path) && (!os::is_link(child) || is_variant_folder(entry))) {
      // The search follows a variant folder that is a link. Nothing below it is, so no loop is.
      walk(child, depth + 1, entries_seen);
    }
  }
}

void Package::add(Library library) {
  by_path_[library.path] = by_location_[location_of(library.path)] = libraries.size();
  libraries.push_back(std::move(library));
}

// Packages for Linux often carry a DLL or two, for a debugger or a launcher, that nothing loads
// there.
void Package::drop_windows_helpers() {
  const auto for_windows = [](const Library& library) {
    return format_by_name(library.path) == Format::kPe;
  };
  const Format tagged = wheel ? wheel->format : Format::kOther;
  if (tagged == Format::kPe || std::ranges::all_of(libraries, for_windows)) return;
  by_path_.clear();
  by_location_.clear();
  for (Library& library : std::exchange(libraries, {})) {
    if (!for_windows(library) || library.has_device_code()) add(std::move(library));
  }
}

const Library* Package::find(const std::string& path) const {
  if (const auto known = by_path_.find(path); known != by_path_.end()) {
    return &libraries[known->second];
  }
  const auto found = by_location_.find(location_of(path));
  return found == by_location_.end() ? nullptr : &libraries[found->second];
}

std::string Package::shown(const std::string& path) const {
  return path == folder ? "." : os::path_below(folder, path).value_or(path);
}

}  // namespace archload::host::audit
