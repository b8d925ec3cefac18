#include "audit/package.hpp"

#include <algorithm>
#include <utility>

#include "audit/conda.hpp"
#include "audit/device_wheels.hpp"
#include "audit/limits.hpp"
#include "audit/loose_files.hpp"
#include "base/error.hpp"
#include "base/target.hpp"
#include "os/files.hpp"
#include "os/links.hpp"
#include "os/writing.hpp"

namespace archload::host::audit {
namespace {

// Equal for libNAME.so and libNAME.so.1, but not for one file linked into two variant folders.
std::string location_of(const std::string& path) {
  const std::string folder = os::parent_path(path);
  return os::file_name(folder) + '\n' + os::real_path(folder) + '\n' + os::real_path(path);
}

}  // namespace

bool is_excluded(const std::string& shown, const Strings& globs) {
  return std::any_of(globs.begin(), globs.end(), [&](const std::string& typed) {
    std::string glob = os::comparable(typed);
    if (glob.starts_with("./")) glob.erase(0, 2);
    if (glob.ends_with('/')) glob.pop_back();
    return os::matches_glob(glob, shown) || os::matches_glob(glob + "/*", shown) ||
           os::matches_glob(glob, os::file_name(shown));
  });
}

Package Package::of_file(const std::string& path, const Interest& interest) {
  if (!os::is_file(path)) inspect_library(path);  // which says what it is instead
  const std::string whole_path = os::absolute_path(path);
  Package package = of_libraries(os::parent_path(whole_path),
                                 {Library::examine(whole_path, whole_path, interest.gpus)});
  package.single_file = true;
  Library& only = package.libraries[0];
  only.shown = path;
  only.loose_files.clear();
  add_further_containers(only);
  return package;
}

Package Package::of_folder(const std::string& folder, std::optional<Wheel> wheel,
                           const Interest& interest) {
  Package package;
  package.folder = os::real_path(folder);
  package.excluded = interest.excluded;
  if (wheel) {
    package.problems = wheel->problems;
    package.mixed_folders = wheel->mixed_folders;
    for (const auto& [alias, file] : wheel->aliases) {
      package.aliases_[os::normal_path(os::join_path(package.folder, alias))] =
          os::join_path(package.folder, file);
    }
  }
  package.wheel = std::move(wheel);
  Listing listing;
  package.walk(package.folder, 0, listing);
  std::set<std::string> locations;
  for (const std::string& file : listing.files) {
    const bool is_library = is_library_file_name(os::file_name(file));
    if (is_library && !locations.insert(location_of(file)).second) continue;
    std::optional<Library> library = examine_if_relevant(file, package.shown(file), interest.gpus);
    if (!library) continue;
    // The folder that was named may itself be a variant's.
    const std::string above = folded(os::file_name(os::parent_path(file)), format_by_name(file));
    if (is_library && is_variant_folder(above)) library->variant = above;
    add_further_containers(*library);
    package.libraries.push_back(std::move(*library));
  }
  package.drop_windows_helpers();
  package.index_libraries();
  return package;
}

Package Package::of_libraries(const std::string& folder, std::vector<Library> libraries) {
  Package package;
  package.folder = folder;
  package.libraries = std::move(libraries);
  package.index_libraries();
  return package;
}

// Only lists, so that a folder over the limits is refused before any file is read.
void Package::walk(const std::string& path, uint64_t depth, Listing& listing) {
  std::string problem;
  const std::vector<os::FolderEntry> entries = os::list_entries(path, &problem);
  if (!problem.empty()) {
    problems.push_back({"unreadable", Severity::kError,
                        fmt::format("{} cannot be listed: {}.", shown(path), problem)});
  }
  listing.entries += entries.size();
  const auto require_within_limits = [&] {
    if (depth <= limits::kFolderDepth && listing.entries <= limits::kEntries &&
        listing.libraries <= limits::kLibraries) {
      return;
    }
    fail(ARCHLOAD_UNUSABLE,
         "{} is over the limit of {} entries, {} libraries or {} levels. Audit a folder inside it.",
         printable(folder), limits::kEntries, limits::kLibraries, limits::kFolderDepth);
  };
  require_within_limits();
  bool is_mixed = false;
  for (const auto& [name, is_folder, is_link] : entries) {
    const std::string child = os::join_path(path, name);
    const bool wanted = chance_of_device_code(name) != Chance::kNone &&
                        (excluded.empty() || !is_excluded(shown(child), excluded));
    const bool is_library = wanted && is_library_file_name(name);
    is_mixed = is_mixed || !is_library || is_link;
    // In an unpacked image, an absolute link means a file of the image.
    const std::optional<std::string> inside =
        is_link ? os::real_path_within(folder, child) : std::nullopt;
    if (is_folder || (is_link && os::is_folder(child))) {
      // The search follows a variant folder that is a link. Nothing below it is, so no loop is.
      if (!os::is_link(path) && (!is_link || is_variant_folder(name))) {
        walk(child, depth + 1, listing);
      }
    } else if (inside && *inside != os::real_path(child)) {
      aliases_[child] = *inside;
    } else if (wanted &&
               (is_library || !is_link || chance_of_device_code(name) == Chance::kByItsName)) {
      listing.files.push_back(child);
      listing.libraries += is_library && !is_link ? 1 : 0;
      require_within_limits();
    }
  }
  if (is_mixed) mixed_folders.insert(shown(path));
}

void Package::index_libraries() {
  gather_loose_files(libraries);
  for (size_t index = 0; index < libraries.size(); ++index) {
    const std::string& path = libraries[index].path;
    by_path_[path] = by_location_[location_of(path)] = index;
  }
}

// Packages for Linux often carry a DLL or two, for a debugger or a launcher, that nothing loads
// there.
void Package::drop_windows_helpers() {
  const auto for_windows = [](const Library& library) {
    return format_by_name(library.path) == Format::kPe;
  };
  const auto for_linux = [&](const Library& library) {
    return library.kind == FileKind::kLibrary && !for_windows(library);
  };
  if ((wheel && wheel->format == Format::kPe) || std::ranges::none_of(libraries, for_linux)) return;
  std::erase_if(libraries, [&](const Library& library) {
    return for_windows(library) && !library.has_device_code();
  });
}

const Library* Package::find(const std::string& path) const {
  const auto alias = aliases_.find(path);
  const std::string& file = alias == aliases_.end() ? path : alias->second;
  if (const auto known = by_path_.find(file); known != by_path_.end()) {
    return &libraries[known->second];
  }
  const auto found = by_location_.find(location_of(file));
  return found == by_location_.end() ? nullptr : &libraries[found->second];
}

Strings Package::entries_starting(const std::string& listed, const std::string& prefix) const {
  const auto [listing, is_new] = listings_.try_emplace(listed);
  if (is_new) {
    for (const std::string& name : os::list_folder(listed)) {
      listing->second.emplace(lowercase(name), name);
    }
  }
  Strings names;
  const std::string lower = lowercase(prefix);
  for (auto each = listing->second.lower_bound(lower);
       each != listing->second.end() && each->first.starts_with(lower); ++each) {
    names.push_back(each->second);
  }
  return names;
}

std::string Package::shown(const std::string& path) const {
  return path == folder ? "." : os::path_below(folder, path).value_or(path);
}

void open_package(const std::string& path, const Interest& interest,
                  const std::function<void(Package, const CarryOn&)>& use) {
  if (os::is_folder(path)) {
    Package package = Package::of_folder(path, std::nullopt, interest);
    for (const char* glob : {"*.whl", "*.conda"}) {
      const Strings archives = package.libraries.empty() ? os::expand_glob(path, glob) : Strings{};
      if (archives.empty()) continue;
      fail(ARCHLOAD_INVALID_ARGUMENT, "{} holds {}, not libraries. Name them, as in: {}",
           printable(path), is_wheel(archives[0]) ? "wheels" : "conda packages",
           printable(archives[0]));
    }
    return use(std::move(package), [] {});
  }
  if (lowercase(path).ends_with(".tar.bz2") && os::is_file(path)) {
    fail(
        ARCHLOAD_UNUSABLE,
        "{} is in conda's older format. Unpack it, or convert it with `cph transmute FILE .conda`.",
        printable(path));
  }
  if (!is_wheel(path) && !is_conda_package(path))
    return use(Package::of_file(path, interest), [] {});

  const os::DeferredInterruption interruption;  // so that Ctrl-C does not leave gigabytes behind
  const os::TemporaryFolder prefix(os::join_path(folder_for_unpacking(), "archload-audit-"));
  // As deep as in an environment, where an RPATH can lead out of it.
  const std::string folder = os::join_path(prefix.path(), "lib/python3/site-packages");
  os::make_folders(folder, os::Access::kOwner);
  Wheel wheel = is_wheel(path) ? unpack_wheel(path, folder, interruption)
                               : unpack_conda_package(path, folder, interruption);
  unpack_device_wheels(path, interest.device_wheels, folder, interruption, wheel);
  use(Package::of_folder(folder, std::move(wheel), interest),
      [&] { interruption.throw_if_waiting(); });
}

}  // namespace archload::host::audit
