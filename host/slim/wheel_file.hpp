// A wheel with its libraries unpacked, and writing wheels from it. Each is read back and checked.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "audit/package.hpp"
#include "audit/zip_archive.hpp"
#include "os/files.hpp"
#include "slim/task.hpp"

namespace archload::host::slim {

// The path of an entry's content, by the entry's name.
using WheelFiles = std::map<std::string, std::string>;

struct StagedWheel {
  std::string path{};
  uint64_t size = 0;
  std::map<std::string, uint64_t> entry_sizes{};  // compressed
};

class WheelFile {
 public:
  // Refuses one that is damaged.
  WheelFile(const Task& task, Staging& staging);

  uint64_t size() const { return zip_.size(); }
  const std::vector<audit::ZipEntry>& entries() const { return zip_.entries(); }
  const audit::ZipEntry& entry_of(const audit::Library& library) const;
  bool holds(const std::string& name) const { return digests_.contains(name); }
  // Of a small entry that must be there.
  std::string text_of(const std::string& name) const;

  // NAME, VERSION and the tags. Refuses a name of another form, and a wheel that has a label.
  Strings name_fields() const;

  // A copy in which `files` are new or replaced, with a RECORD that is right.
  StagedWheel write_changed(WheelFiles files, std::set<std::string> dropped) const;
  StagedWheel write_another(const std::string& own_dist_info, WheelFiles files) const;

  // Refuses if the input has changed. Windows replaces no file that is open.
  void close();

  std::string dist_info;  // with its slash
  std::vector<audit::Library> libraries;
  std::set<std::string> pinned_folders;
  Strings notes;

 private:
  using Digests = std::map<std::string, std::string>;  // as in RECORD, by an entry's name

  std::string find_dist_info() const;
  std::string read_text(const std::string& name, uint64_t limit) const;
  std::string digest_of(const audit::ZipArchive& zip, const audit::ZipEntry& entry,
                        const std::string& step, const std::string& copy = "") const;
  void read_entries();
  void compare_with_record();
  bool signs_record(const std::string& name) const;
  void add_record(const std::string& name, WheelFiles& files, Digests& digests) const;
  StagedWheel read_back(const std::string& path, const Digests& expected) const;

  const Task& task_;
  Staging& staging_;
  std::optional<os::FileIdentity> identity_;
  audit::ZipArchive zip_;
  std::vector<const audit::ZipEntry*> library_entries_;
  Digests digests_;
};

}  // namespace archload::host::slim
