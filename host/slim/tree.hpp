// All that a folder holds. Links are never followed, so nothing outside it is read or changed.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "os/files.hpp"
#include "os/output_file.hpp"
#include "slim/job.hpp"

namespace archload::host::slim {

struct TreeEntry {
  std::string name;  // within the tree
  os::EntryKind kind;
  std::optional<os::FileIdentity> identity;  // when it was listed
};

struct Tree {
  // The job's input is a folder, or the one file of a tree whose root is that file's folder.
  explicit Tree(const Job& job);

  std::string path_of(const std::string& name) const { return os::join_path(root, name); }

  std::string root;
  std::vector<TreeEntry> entries;  // a folder comes before what it holds
  std::vector<audit::Library> libraries;
  std::set<std::string> pinned_folders;  // they hold more than libraries, or a link leads there
  Strings links_outside;                 // to libraries and folders

 private:
  void walk(const Job& job, const std::string& folder, uint64_t depth);
  void follow_link(const std::string& name);

  uint64_t library_count_ = 0;
};

}  // namespace archload::host::slim
