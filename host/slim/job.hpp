// The steps that slimming files and slimming a wheel share.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "audit/package.hpp"
#include "slim/slim.hpp"

namespace archload::host::slim {

struct Job : Task {
  const SlimOptions& options;
  Gpus gpus{};
  std::string input{};        // absolute
  std::string destination{};  // absolute; the input itself when in place, and empty for a dry run
};

// A library's, a cubin's or a fatbin's.
bool is_slimmable_name(const std::string& file_name);
// It goes by the name in `shown`.
audit::Library read_for_slimming(const std::string& path, const std::string& shown);

// kSlimmed says only that it may be: it can turn out to need no change.
struct Decision {
  const audit::Library* library;
  Action action;
};

// One for each, in their order. A cubin that is `pinned` itself stays too.
// Refuses a library that is damaged, or would be emptied.
std::vector<Decision> decide(const Job& job, const std::vector<audit::Library>& libraries,
                             std::set<std::string> pinned_folders, Notes& notes);

// Refuses a library that is damaged, unless it is excluded.
void require_sound(const Task& task, const std::vector<audit::Library>& libraries,
                   const Strings& excluded);

// Writes the slimmed library aside, reads it back and checks it. Nothing if it needs no change.
std::optional<std::string> stage_library(const Job& job, const audit::Library& library,
                                         Staging& staging, Notes& notes);

// Renames `staged` to the job's destination.
void publish(const Job& job, const std::string& staged);

Outcome slim_files(const Job& job);
Outcome slim_wheel(const Job& job);
Outcome slim_to_variants(const Job& job);

}  // namespace archload::host::slim
