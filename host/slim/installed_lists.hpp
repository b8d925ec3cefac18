// The lists in which installers keep the hashes of their files: pip's and uv's RECORD, conda's
// conda-meta/*.json, and info/paths.json in its cache.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "slim/record.hpp"

namespace archload::host::slim {

bool is_installed_list(const std::string& path);

// Those that lie outside a file or folder, but may name what it holds.
Strings installed_lists_around(const std::string& path);

// All paths are real ones.
class InstalledLists {
 public:
  void replace(const std::string& path, const std::string& content_path);
  void remove(const std::string& path);
  // It stays, but a run that was killed may have replaced it.
  void verify(const std::string& path) { add(path, {path, false}); }

  // The list's new text, if it changes. Throws UnreadableFile.
  std::optional<std::string> update(const std::string& list);

  // The files that were to stay, and that a list was wrong about.
  std::set<std::string> mended;

 private:
  struct Change {
    std::string content;  // its path; empty if the file goes
    bool is_new;
    std::optional<Hash> hash{};
  };

  void add(const std::string& path, Change change);
  Change* find(const std::string& base, const std::string& listed);
  static const Hash& hash_after(Change& change);
  std::optional<std::string> update_record(const std::string& base, const std::string& text);
  std::optional<std::string> update_conda(const std::string& base, const std::string& text);

  std::map<std::string, Change> changes_;  // by the comparable path
  std::set<std::string> file_names_;
};

}  // namespace archload::host::slim
