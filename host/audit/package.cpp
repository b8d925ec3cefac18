#include "audit/package.hpp"

#include "audit/library_names.hpp"
#include "audit/limits.hpp"
#include "base/error.hpp"
#include "base/target.hpp"
#include "os/files.hpp"

namespace archload::host::audit {
namespace {

// Equal for libNAME.so and libNAME.so.1, but not for one file linked into two variant folders.
std::string location_of(const std::string& path) {
  const std::string folder = os::parent_path(path);
  return os::file_name(folder) + '\n' + os::real_path(folder) + '\n' + os::real_path(path);
}

bool is_link(const std::string& path) {
  return os::real_path(path) !=
         os::join_path(os::real_path(os::parent_path(path)), os::file_name(path));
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

Package Package::of_file(const std::string& path) {
  Package package;
  package.folder = os::parent_path(os::absolute_path(path));
  package.single_file = true;
  package.add(os::absolute_path(path),
              os::is_file(path) ? read_library(path) : inspect_library(path));
  package.libraries[0].shown = path;
  return package;
}

Package Package::of_folder(const std::string& folder, std::optional<Wheel> wheel) {
  Package package;
  package.folder = os::real_path(folder);
  if (wheel) package.problems = wheel->problems;
  package.wheel = std::move(wheel);
  uint64_t entries_seen = 0;
  package.walk(package.folder, 0, entries_seen);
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
    if (!os::is_folder(child)) {
      if (!is_library_name(entry) || find(child) != nullptr || is_linker_script(child)) continue;
      add(child, read_library(child));
    } else if (!is_link(path) && (!is_link(child) || is_variant_folder(entry))) {
      // The search follows a variant folder that is a link. Nothing below it is, so no loop is.
      walk(child, depth + 1, entries_seen);
    }
  }
}

void Package::add(const std::string& path, LibraryFacts facts) {
  const std::string parent = os::file_name(os::parent_path(path));
  const std::optional<os::FileIdentity> identity = os::identify(path);
  by_location_[location_of(path)] = libraries.size();
  libraries.push_back({.path = path,
                       .shown = shown(path),
                       .variant = is_variant_folder(parent) ? parent : "",
                       .bytes = identity ? static_cast<uint64_t>(identity->size) : 0,
                       .facts = std::move(facts)});
}

const Library* Package::find(const std::string& path) const {
  const auto found = by_location_.find(location_of(path));
  return found == by_location_.end() ? nullptr : &libraries[found->second];
}

std::string Package::shown(const std::string& path) const {
  const std::string prefix = folder.ends_with('/') ? folder : folder + "/";
  if (path == folder) return ".";
  return path.starts_with(prefix) ? path.substr(prefix.size()) : path;
}

}  // namespace archload::host::audit
