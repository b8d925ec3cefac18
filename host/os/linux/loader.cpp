#include "os/linux/loader.hpp"

#include <gnu/libc-version.h>
#include <link.h>
#include <sys/auxv.h>

#include <cstring>
#include <set>

#include "os/files.hpp"
#include "os/fork_safety.hpp"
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

bool glibc_is_before(int minor) {
  return parse_dotted(gnu_get_libc_version()) < std::vector{2, minor};
}

// The subfolders of glibc-hwcaps that this processor can run, best first. Arm has none.
Strings processor_levels() {
  Strings levels;
#ifdef __x86_64__
  if (glibc_is_before(33)) return levels;
  const bool v2 = __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("popcnt");
  const bool v3 = v2 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
                  __builtin_cpu_supports("fma");
  const bool v4 = v3 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd") &&
                  __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  if (v4) levels.emplace_back("x86-64-v4");
  if (v3) levels.emplace_back("x86-64-v3");
  if (v2) levels.emplace_back("x86-64-v2");
#endif
  return levels;
}

Strings tuned_subfolders() {
  Strings names;
  for (const std::string& level : processor_levels()) names.push_back("glibc-hwcaps/" + level);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives the address as an integer
  const auto* platform = reinterpret_cast<const char*>(getauxval(AT_PLATFORM));
  if (glibc_is_before(37) && platform != nullptr) {
    names.insert(names.end(), {std::string("tls/") + platform, "tls", platform});
  }
  return names;
}

// The format of glibc 2.2 and later. Names are offsets from the header.
struct CacheHeader {
  static constexpr std::string_view kMagic = "glibc-ld.so.cache1.1";
  char magic[kMagic.size()];
  uint32_t entries;
  char rest[24];
};
struct CacheEntry {
  int32_t flags;
  uint32_t soname;
  uint32_t path;
  char rest[12];
};

Strings paths_in_cache(const std::string& file, const std::string& soname) {
  // Before glibc 2.32, an older format comes first in the file.
  const std::string_view cache =
      std::string_view(file).substr(std::min(file.find(CacheHeader::kMagic), file.size()));
  CacheHeader header{};
  if (cache.size() < sizeof header) return {};
  std::memcpy(&header, cache.data(), sizeof header);
  const auto text_at = [&](size_t offset) {
    const std::string_view rest = cache.substr(std::min(offset, cache.size()));
    return rest.substr(0, rest.find('\0'));
  };
  const size_t room = (cache.size() - sizeof header) / sizeof(CacheEntry);
  Strings paths;
  for (size_t index = 0; index < std::min<size_t>(header.entries, room); ++index) {
    CacheEntry entry{};
    std::memcpy(&entry, cache.data() + sizeof header + index * sizeof entry, sizeof entry);
    if (text_at(entry.soname) == soname) paths.emplace_back(text_at(entry.path));
  }
  return paths;
}

Strings existing_folders(const Strings& listed) {
  Strings folders;
  std::set<FileIdentity> seen;
  for (const std::string& entry : listed) {
    if (!entry.starts_with('/')) continue;
    const std::optional<FileIdentity> identity = identify(entry);
    if (!identity || !seen.insert(*identity).second) continue;
    for (const std::string& folder : folders_searched_in(absolute_path(entry))) {
      append_unique(folders, folder);
    }
  }
  return folders;
}

}  // namespace

std::vector<LoadedLibrary> loaded_libraries() {
  std::vector<LoadedLibrary> libraries;
  const ForkGuard guard;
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

Strings folders_searched_in(const std::string& folder) {
  Strings folders;
  for (const std::string& name : tuned_subfolders()) {
    if (is_folder(join_path(folder, name))) folders.push_back(join_path(folder, name));
  }
  folders.push_back(folder);
  return folders;
}

Strings library_path_entries() {
  const std::string value = environment("LD_LIBRARY_PATH");
  if (value.empty()) return {};
  const std::string program = contains(value, '$') ? executable_path() : "";
  Strings entries = split(value, ":;");
  for (std::string& entry : entries) entry = expand_origin(entry, program);
  return entries;
}

Strings cached_library_paths(const std::string& soname) {
  const Strings listed = paths_in_cache(read_or_empty("/etc/ld.so.cache"), soname);
  Strings paths;
  for (const std::string& level : processor_levels()) {
    for (const std::string& path : listed) {
      if (parent_path(path).ends_with("/glibc-hwcaps/" + level)) paths.push_back(path);
    }
  }
  for (const std::string& path : listed) {
    if (file_name(parent_path(parent_path(path))) != "glibc-hwcaps") paths.push_back(path);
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

Strings library_path_folders() { return existing_folders(library_path_entries()); }

Strings system_library_folders() {
  Strings listed = library_path_entries();
  read_configuration("/etc/ld.so.conf", 0, listed);
  for (const std::string& folder : default_library_folders()) listed.push_back(folder);
  return existing_folders(listed);
}

}  // namespace archload::host::os
