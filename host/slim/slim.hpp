// Cutting a library, a folder or a wheel down to the device code that some GPUs can use. All is
// written aside and checked before anything is published, so a failure leaves the input whole.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "slim/library.hpp"
#include "slim/options.hpp"
#include "slim/task.hpp"

namespace archload::host::slim {

enum class Action { kSlimmed, kDropped, kUnchanged };

constexpr const char* action_name(Action action) {
  constexpr const char* kNames[] = {"slimmed", "dropped", "unchanged"};
  return kNames[static_cast<int>(action)];
}

// Sizes are compressed ones in a wheel, and without holes on disk.
struct FileOutcome {
  std::string path;
  Action action;
  uint64_t before;
  uint64_t after;
};

struct NewFile {
  std::string path;
  uint64_t bytes;
};

struct Outcome {
  Gpus gpus{};
  std::string output{};  // empty after a dry run
  uint64_t before = 0;
  uint64_t after = 0;
  std::vector<FileOutcome> files{};  // the libraries with device code, and all that were dropped
  std::vector<NewFile> variants{};   // what --variants wrote
  Strings notes{};
};

Strings gpu_names(const Gpus& gpus);

// Throws HostError.
Outcome run_slim(const SlimOptions& options, const Monitor& monitor);

}  // namespace archload::host::slim
