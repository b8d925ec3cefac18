// What slimming and splitting share: all is written aside, and published only once it is checked.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "base/text.hpp"
#include "binary/bytes.hpp"
#include "os/writing.hpp"

namespace archload::host::slim {

// Called often, with what is going on and how much of that is done. It may throw to stop the work.
using Monitor = std::function<void(const std::string& step, double fraction)>;

struct Task {
  std::string typed;  // the input, as it was named
  const char* doing;  // completes "cannot be"
  const Monitor& monitor;

  [[noreturn]] void refuse(const std::string& why) const;

  // Into a new file.
  void write(const Bytes& content, const std::string& path, const std::string& step) const;

  // Runs `work` on the library of that name, and turns what it throws into a refusal.
  void on_library(const std::string& name, const std::function<void()>& work) const;

  // Throws HostError unless each glob of the option matches one of the names.
  void require_matches(const char* option, const Strings& globs, const Strings& names) const;

  // `files` maps new paths to staged ones. They all appear, or none does.
  void publish_new(const std::map<std::string, std::string>& files) const;
};

// A private folder beside where its files will go, so that a rename publishes them.
class Staging {
 public:
  // Removes what killed runs left in `parent`.
  explicit Staging(const std::string& parent);

  std::string new_path();
  std::string new_file(std::string_view content);

  static bool is_named_as_one(const std::string& name);

 private:
  os::TemporaryFolder folder_;
  size_t paths_given_ = 0;
};

// Sentences that end in the names of the files that they are about.
class Notes {
 public:
  void add(const std::string& start, const std::string& name) {
    append_unique(names_[start], name);
  }
  void append_to(Strings& sentences) const;

 private:
  std::map<std::string, Strings> names_;
};

// The real path of something that need not exist yet.
std::string resolve_new(const std::string& path);
// For a folder of wheels, which may hold others. Throws HostError.
std::string resolve_output_folder(const std::string& typed);
void require_absent(const std::string& path);

// Makes a folder and those above it. Those that are new go again if they stay empty.
class NewFolders {
 public:
  explicit NewFolders(const std::string& folder);
  ~NewFolders();
  NewFolders(const NewFolders&) = delete;
  NewFolders& operator=(const NewFolders&) = delete;

 private:
  Strings made_;
};

}  // namespace archload::host::slim
