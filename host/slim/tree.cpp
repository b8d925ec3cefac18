#include "slim/tree.hpp"

#include <fmt/core.h>

#include "audit/library_names.hpp"
#include "audit/limits.hpp"

namespace archload::host::slim {

Tree::Tree(const Job& job) : root(job.input) {
  if (os::is_folder(root)) {
    walk(job, "", 0);
    return;
  }
  root = os::parent_path(job.input);
  const std::string name = os::file_name(job.input);
  entries.push_back({name, os::EntryKind::kFile, os::identify(job.input)});
  libraries.push_back(read_for_slimming(job.input, name));
  if (const auto& defect = libraries[0].facts.defect) job.refuse("it " + defect->detail);
}

void Tree::walk(const Job& job, const std::string& folder, uint64_t depth) {
  std::string problem;
  const Strings children = os::list_folder(path_of(folder), &problem);
  if (!problem.empty())
    job.refuse(fmt::format("{} cannot be listed: {}", path_of(folder), problem));
  if (depth > audit::limits::kFolderDepth || entries.size() > audit::limits::kEntries ||
      library_count_ > audit::limits::kLibraries) {
    job.refuse(fmt::format("it is over the limit of {} entries, {} libraries or {} levels",
                           audit::limits::kEntries, audit::limits::kLibraries,
                           audit::limits::kFolderDepth));
  }
  for (const std::string& child : children) {
    if (Staging::is_named_as_one(child)) continue;
    const std::string name = folder.empty() ? child : os::join_path(folder, child);
    const std::string path = path_of(name);
    job.monitor("Reading " + folder, 0);
    const os::EntryKind kind = os::kind_of_entry(path);
    entries.push_back({name, kind, os::identify(path)});
    if (kind == os::EntryKind::kFile && is_slimmable_name(child)) {
      libraries.push_back(read_for_slimming(path, name));
    }
    if (kind == os::EntryKind::kFile && audit::is_library_file_name(child)) {
      ++library_count_;
      continue;
    }
    pinned_folders.insert(folder);
    if (kind == os::EntryKind::kFolder) walk(job, name, depth + 1);
    if (kind == os::EntryKind::kLink) follow_link(name);
  }
}

void Tree::follow_link(const std::string& name) {
  const std::string target = os::real_path(path_of(name));
  if (const std::optional<std::string> inside = os::path_below(root, target)) {
    pinned_folders.insert({*inside, os::parent_path(*inside)});
  } else if (os::is_folder(target) || audit::is_library_file_name(os::file_name(name))) {
    links_outside.push_back(name);
  }
}

}  // namespace archload::host::slim
