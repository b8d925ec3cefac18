#include "cuda/libraries.hpp"

#include <set>

#include "base/error.hpp"
#include "binary/library_facts.hpp"
#include "cuda/catalog.hpp"
#include "cuda/driver.hpp"
#include "os/files.hpp"
#include "os/links.hpp"
#include "os/loader.hpp"

namespace archload::host {
namespace {

struct Copy {
  Found found;
  int cuda_major = 0;
};

// The files whose Linux names are STEM + digits and dots, highest number first and, among equals,
// shortest name first.
Strings numbered_files(const std::string& folder, const std::string& stem) {
  Strings names = os::list_folder(folder);
  const auto numbers = [&](const std::string& file) {
    const std::string name = linux_name_of(file);
    return name.starts_with(stem) ? parse_dotted(name.substr(stem.size())) : std::vector<int>{};
  };
  std::erase_if(names, [&](const std::string& name) { return numbers(name).empty(); });
  std::stable_sort(names.begin(), names.end(),
                   [&](const auto& a, const auto& b) { return numbers(a)[0] > numbers(b)[0]; });
  return names;
}

std::optional<std::string> soname_if_usable(const std::string& path) {
  if (is_in_stubs_folder(path)) return std::nullopt;
  const LibraryFacts facts = read_library(path, Depth::kLinkage);
  if (!facts.loadable_here()) return std::nullopt;
  return facts.linkage.name_when_loaded(os::file_name(path));
}

bool lacks_builtins(const std::string& path) {
  return short_name_of(os::file_name(path)) == "nvrtc" && !builtins_beside(path);
}

std::vector<Copy> copies_of(const std::string& name, const std::vector<LibraryFolder>& folders) {
  std::vector<Copy> copies;
  for (const LibraryFolder& folder : folders) {
    if (!name.starts_with(folder.family)) continue;
    Strings files = numbered_files(folder.path, "lib" + name + ".so.");
    files.push_back(unnumbered_file(name));  // CUDA 12's wheel has NVVM under this name alone
    Strings sonames;
    for (const std::string& file : files) {
      const std::string path = os::join_path(folder.path, file);
      const std::optional<std::string> soname = soname_if_usable(path);
      if (!soname || short_name_of(*soname) != name || contains(sonames, *soname)) continue;
      sonames.push_back(*soname);
      const int major = cuda_major_of(*soname);
      const bool by_folder = major == 0 && (folder.major_in_name || is_toolkit_library(*soname));
      copies.push_back({{path, folder.via}, by_folder ? folder.cuda_major : major});
    }
  }
  return copies;
}

std::optional<Found> loaded_copy(const LibraryQuery& query, const std::vector<Copy>& copies) {
  for (const os::LoadedLibrary& library : os::loaded_libraries()) {
    if (short_name_of(library.soname) != query.name) continue;
    int major = cuda_major_of(library.soname);
    for (const Copy& copy : copies) {
      if (os::identify(copy.found.path) == os::identify(library.path)) major = copy.cuda_major;
    }
    if (query.cuda_major == 0 || major == 0 || major == query.cuda_major) {
      return Found{library.path, "already-loaded"};
    }
  }
  return std::nullopt;
}

LibrarySearch find_by_short_name(const LibraryQuery& query) {
  std::vector<Copy> copies = copies_of(query.name, cuda_library_folders(query.site_packages));
  if (const std::optional<Found> loaded = loaded_copy(query, copies)) return {loaded, ""};

  std::stable_sort(copies.begin(), copies.end(), [](const Copy& a, const Copy& b) {
    if (a.cuda_major != b.cuda_major) return a.cuda_major > b.cuda_major;
    return !lacks_builtins(a.found.path) && lacks_builtins(b.found.path);
  });
  const std::optional<Version> newest = query.cuda_major == 0 ? driver().version : std::nullopt;
  for (const Copy& copy : copies) {
    const bool wanted =
        query.cuda_major == 0 || copy.cuda_major == 0 || copy.cuda_major == query.cuda_major;
    if (wanted && (!newest || copy.cuda_major <= newest->major)) return {copy.found, ""};
  }

  const int major = newest ? newest->major : query.cuda_major;
  std::string problem =
      fmt::format("{}{} was not found", os::by_system("lib", ""), printable(query.name));
  if (major != 0) problem += fmt::format(" for {}CUDA {}", newest ? "a driver of " : "", major);
  if (!copies.empty()) {
    problem +=
        fmt::format("; CUDA {}'s is at {}", copies[0].cuda_major, printable(copies[0].found.path));
  }
  // The soname's number, and so the wheel, is known only where it is CUDA's own.
  const std::string unnumbered = fmt::format("lib{}.so", query.name);
  const std::string numbered = fmt::format("{}.{}", unnumbered, major);
  return {std::nullopt,
          problem + ". " +
              remedy_for_missing_library(cuda_major_of(numbered) == major ? numbered : unnumbered)};
}

LibrarySearch find_by_soname(const LibraryQuery& query) {
  if (const std::optional<std::string> path = os::loaded_library_path(query.name)) {
    return {Found{*path, "already-loaded"}, ""};
  }
  const std::optional<Found> found =
      find_soname(query.name, cuda_library_folders(query.site_packages));
  if (found) return {found, ""};
  return {std::nullopt,
          printable(query.name) + " was not found. " + remedy_for_missing_library(query.name)};
}

}  // namespace

std::optional<Found> find_soname(const std::string& soname,
                                 const std::vector<LibraryFolder>& folders) {
  std::optional<Found> incomplete;
  const std::string unnumbered = unnumbered_file(short_name_of(soname));
  for (const LibraryFolder& folder : folders) {
    if (!short_name_of(soname).starts_with(folder.family)) continue;
    for (const std::string& file : {soname, unnumbered}) {
      const std::string path = os::join_path(folder.path, file);
      if (!os::is_file(path) || !same_library_name(soname_if_usable(path).value_or(""), soname))
        continue;
      if (!lacks_builtins(path)) return Found{path, folder.via};
      if (!incomplete) incomplete = Found{path, folder.via};
    }
  }
  return incomplete;
}

LibrarySearch find_cuda_library(const LibraryQuery& query) {
  std::string name(trim(query.name));
  if (name.empty() || name.find_first_of(os::kSlashes) != std::string::npos) {
    fail(ARCHLOAD_INVALID_ARGUMENT,
         "{} is not a library's name. Give a short name such as cudart, or a soname.",
         in_quotes(query.name));
  }
  if (name.ends_with(".so")) name.resize(name.size() - 3);
  if (kNativeFormat == Format::kPe && cuda_major_of(name + ".dll") != 0) name += ".dll";
  const bool is_soname =
      name.find(".so.") != std::string::npos || format_by_name(name) == Format::kPe;
  if (!is_soname && name.starts_with("lib")) name.erase(0, 3);

  if (contains(Strings{"driver", "cuda", "nvcuda"}, lowercase(name)) ||
      same_library_name(name, kDriverSoname)) {
    const Driver& found = driver();
    if (!found.version) return {std::nullopt, found.problem};
    return {found.library, ""};
  }
  if (is_soname && format_by_name(name) == os::by_system(Format::kPe, Format::kElf)) {
    return {std::nullopt,
            fmt::format("{} is a name on {}. Ask for {}.", printable(name),
                        system_name(format_by_name(name)), printable(short_name_of(name)))};
  }
  if (is_soname) return find_by_soname({name, 0, query.site_packages});
  return find_by_short_name({canonical_short_name(name), query.cuda_major, query.site_packages});
}

Strings other_versions(const std::string& soname, const Strings& folders) {
  const std::string on_linux = linux_name_of(soname);
  const std::string stem = on_linux.substr(0, on_linux.rfind(".so")) + ".so.";
  Strings seen;
  std::set<os::FileIdentity> files;
  for (const std::string& folder : folders) {
    for (const std::string& name : numbered_files(folder, stem)) {
      const std::string path = os::join_path(folder, name);
      const std::optional<os::FileIdentity> identity = os::identify(path);
      if (!same_library_name(name, soname) && identity && files.insert(*identity).second) {
        seen.push_back(name + " at " + path);
      }
    }
  }
  return seen;
}

std::optional<std::string> builtins_beside(const std::string& nvrtc_path) {
  const int major = cuda_major_of(soname_if_usable(nvrtc_path).value_or(""));
  // The real file's own package first, as only there is the minor version sure to match.
  const Strings names = os::link_chain(nvrtc_path);
  for (auto nvrtc = names.rbegin(); nvrtc != names.rend(); ++nvrtc) {
    const std::string folder = os::parent_path(*nvrtc);
    for (const std::string& name : numbered_files(folder, "libnvrtc-builtins.so.")) {
      std::string path = os::join_path(folder, name);
      if ((major == 0 || cuda_major_of(name) == major) && soname_if_usable(path)) return path;
    }
  }
  return std::nullopt;
}

}  // namespace archload::host
