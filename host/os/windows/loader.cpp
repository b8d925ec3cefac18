#include "os/windows/loader.hpp"

#include <memory>
#include <set>

#include "os/files.hpp"
#include "os/native_path.hpp"
#include "os/process.hpp"
#include "os/windows/win32.hpp"
// After windows.h, which it needs.
#include <psapi.h>

namespace archload::host::os {
namespace {

Strings existing_folders(const Strings& listed) {
  Strings folders;
  std::set<FileIdentity> seen;
  for (const std::string& entry : listed) {
    if (!to_path(entry).is_absolute()) continue;
    const std::optional<FileIdentity> identity = identify(entry);
    if (identity && seen.insert(*identity).second) folders.push_back(absolute_path(entry));
  }
  return folders;
}

Strings path_entries() { return split_list(environment("PATH"), ";"); }

}  // namespace

std::vector<LoadedLibrary> loaded_libraries() {
  std::vector<HMODULE> modules;
  for (DWORD bytes = 256 * sizeof(HMODULE); bytes > modules.size() * sizeof(HMODULE);) {
    modules.assign(bytes / sizeof(HMODULE), nullptr);
    K32EnumProcessModules(GetCurrentProcess(), modules.data(), bytes, &bytes);
  }
  std::vector<LoadedLibrary> libraries;
  for (HMODULE module : modules) {
    const std::string path = module != nullptr ? path_of_module(module) : "";
    if (!path.empty()) libraries.push_back({file_name(path), absolute_path(path)});
  }
  return libraries;
}

std::string system32_folder() { return text_from(GetSystemDirectoryW); }

// Only ntdll lists them, by what LoadLibraryEx itself calls from Windows 8 on.
Strings added_library_folders() {
  auto* const get =
      ntdll_function<LONG(const wchar_t*, ULONG, wchar_t**, wchar_t**)>("LdrGetDllPath");
  auto* const release = ntdll_function<void(wchar_t*)>("RtlReleasePath");
  wchar_t* list = nullptr;
  wchar_t* unused = nullptr;
  if (get == nullptr || release == nullptr ||
      get(L"any.dll", LOAD_LIBRARY_SEARCH_USER_DIRS, &list, &unused) != 0 || list == nullptr) {
    return {};
  }
  const std::unique_ptr<wchar_t, void (*)(wchar_t*)> owned(list, release);
  return existing_folders(split_list(narrow(list), ";"));
}

Strings library_path_folders() { return existing_folders(path_entries()); }

Strings system_library_folders() {
  Strings listed{parent_path(executable_path())};
  for (const Strings& more : {added_library_folders(), path_entries()}) {
    listed.insert(listed.end(), more.begin(), more.end());
  }
  return existing_folders(listed);
}

}  // namespace archload::host::os
