// The steps that slimming files and slimming a wheel share.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "audit/package.hpp"
#include "os/writing.hpp"
#include "slim/slim.hpp"

namespace archload::host::slim {

struct Job {
  const SlimOptions& options;
  const Monitor& monitor;
  Gpus gpus;
  std::string input;        // absolute
  std::string destination;  // absolute; the input itself when in place, and empty for a dry run

  [[noreturn]] void refuse(const std::string& why) const;
};

// A private folder beside where its files will go, so that a rename publishes them.
class Staging {
 public:
  // Removes what killed runs left in `parent`.
  explicit Staging(const std::string& parent);

  std::string new_path();

  static bool is_named_as_one(const std::string& name);

 private:
  os::TemporaryFolder folder_;
  size_t paths_given_ = 0;
};

struct Decision {
  const audit::Library* library;
  Action action;
  Plan plan;
};

// One for each library, in their order. Adds to `notes`, and refuses a library that is damaged.
std::vector<Decision> decide(const Job& job, const std::vector<audit::Library>& libraries,
                             std::set<std::string> pinned_folders, Strings& notes);

bool is_worth_listing(const Decision& decision);

// Writes the slimmed library to the new file `path`, reads it back and checks it.
void stage_library(const Job& job, const Decision& decision, const std::string& path);

// Renames `staged` to the job's destination.
void publish(const Job& job, const std::string& staged);

Outcome slim_files(const Job& job);
Outcome slim_wheel(const Job& job);

}  // namespace archload::host::slim
