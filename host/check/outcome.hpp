// How a file, or a package of them, fares on one GPU.
#pragma once

#include <string>
#include <vector>

#include "audit/library.hpp"
#include "cuda/coverage.hpp"

namespace archload::host::checking {

// Best first.
enum class Fate { kRuns, kCompiles, kPartly, kCannotRun };

constexpr const char* fate_name(Fate fate) {
  constexpr const char* kNames[] = {"runs", "compiles at first use", "partly", "cannot run"};
  return kNames[static_cast<int>(fate)];
}

struct Outcome {
  Fate fate = Fate::kRuns;
  const audit::Library* file = nullptr;  // that the cause is about
  std::string cause{};                   // follows the file's name
  std::string remedy{};
  size_t more_files = 0;  // of the package, that fare as badly
  bool lacks_pack = false;
};

struct Machine {
  Target target;
  ImageSwitches switches{};
};

// `fault` is what would stop the system loader.
Outcome judge_file(const audit::Library& file, bool is_nvidias, const Machine& machine,
                   const std::optional<Judgement>& fault);

// Of each module's best file. A package cannot run if none of its main modules does, or if one of
// its libraries is broken.
Outcome judge_package(std::vector<Outcome> modules);

}  // namespace archload::host::checking
