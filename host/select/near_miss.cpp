#include "select/near_miss.hpp"

#include <fmt/core.h>

#include "base/target.hpp"
#include "os/files.hpp"
#include "select/file_names.hpp"

namespace archload::host {
namespace {

// A root that is really a home folder should not make the error slow.
constexpr size_t kMostEntries = 200;

Strings subfolders(const std::string& root, bool variants) {
  Strings folders = os::list_folder(root);
  std::erase_if(folders, [&](const auto& name) {
    return is_variant_folder(os::comparable(name)) != variants;
  });
  folders.resize(std::min(folders.size(), kMostEntries));
  for (std::string& folder : folders) folder = os::join_path(root, folder);
  return folders;
}

bool holds_compiled(const std::string& name, const std::string& folder) {
  const Strings entries = os::list_folder(folder);
  return !compiled_files(name, folder, entries).empty() ||
         std::ranges::any_of(entries, [&](const std::string& entry) {
           return format_by_name(entry) == kNativeFormat &&
                  read_build_name(entry).stem == "lib" + name;
         });
}

std::string misplaced(const std::string& name, const std::string& root) {
  for (const char* below : {"archload", "lib/archload", "build/lib/archload"}) {
    const std::string better = os::join_path(root, below);
    for (const std::string& variant : subfolders(better, true)) {
      if (holds_compiled(name, variant))
        return fmt::format("it is under {}. Make that the root.", better);
    }
  }
  for (const std::string& folder : subfolders(root, false)) {
    for (const std::string& variant : subfolders(folder, true)) {
      if (holds_compiled(name, variant))
        return fmt::format("it is under {}. Make that the root.", folder);
    }
    if (!holds_compiled(name, folder)) continue;
    return fmt::format(
        "it is in {}, which is not a variant folder. Name that folder like sm90 or "
        "generic, or make it the root.",
        folder);
  }
  if (os::file_name(root) == name && !source_files_under(root).empty()) {
    return fmt::format("{} is its source folder. Make {} the root.", root, os::parent_path(root));
  }
  return "";
}

std::string for_other_system(const std::string& name, const std::string& root) {
  constexpr Format kOther = os::by_system(Format::kPe, Format::kElf);
  Strings folders = subfolders(root, true);
  folders.push_back(root);
  for (const std::string& folder : folders) {
    const Strings files = compiled_files(name, folder, os::list_folder(folder), kOther);
    if (files.empty()) continue;
    return fmt::format("{} is for {}. Install the build for {}.", files[0], system_name(kOther),
                       system_name(kNativeFormat));
  }
  return "";
}

std::string misspelt(const std::string& name, const std::string& root) {
  Strings folders = subfolders(root, true);
  folders.push_back(root);
  Strings present;
  for (const std::string& folder : folders) {
    for (const std::string& entry : os::list_folder(folder)) {
      if (os::comparable(entry).ends_with(os::kLibrarySuffix) || entry.ends_with(".cu"))
        present.push_back(split(entry, ".")[0]);
    }
  }
  const std::string similar = closest_spelling(name, present);
  if (similar.empty() || similar == name) return "";
  return fmt::format("{} holds {}. Check the name.", root, similar);
}

}  // namespace

std::string find_near_miss(const Request& request) {
  Strings roots = request.roots;
  roots.insert(roots.end(), request.override_roots.begin(), request.override_roots.end());
  const Strings named = roots;
  if (request.roots.empty()) roots.push_back(default_root());
  for (const auto explain : {misplaced, for_other_system, misspelt}) {
    for (const std::string& root : roots) {
      if (std::string slip = explain(request.name, root); !slip.empty()) return slip;
    }
  }
  for (const std::string& root : named) {
    if (os::is_folder(root)) continue;
    return fmt::format("the root {} {}. Name the folder that holds the variant folders.", root,
                       os::is_file(root) ? "is a file" : "does not exist");
  }
  return "";
}

}  // namespace archload::host
