#include "os/loader.hpp"

#include <link.h>

#include <set>

#include "os/files.hpp"
#include "os/process.hpp"

namespace archload::host::os {
namespace {

constexpr uint64_t kLargestConfiguration = 64 << 20;
constexpr int kDeepestInclude = 8;

std::string read_or_empty(const std::string& path) {
  try {
    return read_file(path, kLargestConfiguration);
  } catch (const UnreadableFile&) {
    return "";
  }
}

// NOLINTBEGIN(performance-no-int-to-ptr): the loader gives addresses as integers
const char* declared_soname(const dl_phdr_info& module) {
  for (int index = 0; index < module.dlpi_phnum; ++index) {
    if (module.dlpi_phdr[index].p_type != PT_DYNAMIC) continue;
    const ElfW(Dyn)* soname = nullptr;
    ElfW(Addr) strings = 0;
    const ElfW(Addr) dynamic = module.dlpi_addr + module.dlpi_phdr[index].p_vaddr;
    for (auto* entry = reinterpret_cast<const ElfW(Dyn)*>(dynamic); entry->d_tag != DT_NULL;
         ++entry) {
      if (entry->d_tag == DT_SONAME) soname = entry;
      if (entry->d_tag == DT_STRTAB) strings = entry->d_un.d_ptr;
    }
    if (soname == nullptr || strings == 0) return nullptr;
    // The loader relocates this address in place, unless the table is read-only.
    if (strings < module.dlpi_addr) strings += module.dlpi_addr;
    return reinterpret_cast<const char*>(strings + soname->d_un.d_val);
  }
  return nullptr;
}
// NOLINTEND(performance-no-int-to-ptr)

void read_configuration(const std::string& path, int depth, Strings& folders) {
  for (const std::string& line : split(read_or_empty(path), "\n")) {
    const std::string_view entry = trim(std::string_view(line).substr(0, line.find('#')));
    const Strings words = split_list(entry, " \t");
    if (words.empty() || words[0] != "include") {
      folders.emplace_back(entry);
      continue;
    }
    for (size_t index = 1; index < words.size() && depth < kDeepestInclude; ++index) {
      const std::string base = words[index].starts_with('/') ? "/" : parent_path(path);
      for (const std::string& included : expand_glob(base, words[index])) {
        read_configuration(included, depth + 1, folders);
      }
    }
  }
}

}  // namespace

std::vector<LoadedLibrary> loaded_libraries() {
  std::vector<LoadedLibrary> libraries;
  dl_iterate_phdr(
      [](dl_phdr_info* module, size_t, void* list) {
        const std::string path = module->dlpi_name == nullptr ? "" : module->dlpi_name;
        if (path.empty()) return 0;
        const char* soname = declared_soname(*module);
        static_cast<std::vector<LoadedLibrary>*>(list)->push_back(
            {soname != nullptr ? soname : file_name(path), path});
        return 0;
      },
      &libraries);
  return libraries;
}

std::optional<std::string> loaded_library_path(const std::string& soname) {
  for (const LoadedLibrary& library : loaded_libraries()) {
    if (library.soname == soname) return library.path;
  }
  return std::nullopt;
}

Strings library_path_entries() {
  const std::string value = environment("LD_LIBRARY_PATH");
  if (value.empty()) return {};
  Strings entries = split(value, ":;");
  std::replace(entries.begin(), entries.end(), std::string(), std::string("."));
  return entries;
}

Strings cached_library_paths(const std::string& soname) {
  // Every version of the format stores whole paths as NUL-terminated strings.
  const std::string cache = read_or_empty("/etc/ld.so.cache");
  const std::string ending = "/" + soname + '\0';
  Strings paths;
  for (size_t at = cache.find(ending); at != std::string::npos; at = cache.find(ending, at + 1)) {
    const size_t start = cache.find('/', cache.rfind('\0', at) + 1);
    paths.push_back(cache.substr(start, at + ending.size() - 1 - start));
  }
  return paths;
}

Strings default_library_folders() {
  Strings folders;
  // Debian's multiarch folders, and those of NixOS, are known only by where libc is.
  if (const std::optional<std::string> libc = loaded_library_path("libc.so.6")) {
    folders.push_back(parent_path(*libc));
    if (libc->starts_with("/lib")) folders.push_back("/usr" + parent_path(*libc));
  }
  for (const char* folder : {"/lib64", "/usr/lib64", "/lib", "/usr/lib"}) {
    append_unique(folders, std::string(folder));
  }
  return folders;
}

Strings system_library_folders() {
  Strings listed = library_path_entries();
  read_configuration("/etc/ld.so.conf", 0, listed);
  for (const std::string& folder : default_library_folders()) listed.push_back(folder);

  Strings folders;
  std::set<FileIdentity> seen;
  for (const std::string& folder : listed) {
    if (!folder.starts_with('/')) continue;
    const std::optional<FileIdentity> identity = identify(folder);
    if (identity && seen.insert(*identity).second) folders.push_back(absolute_path(folder));
  }
  return folders;
}

}  // namespace archload::host::os
