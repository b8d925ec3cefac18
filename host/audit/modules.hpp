// A package's libraries grouped by name and root, and which of them a target would get.
#pragma once

#include "audit/package.hpp"
#include "cuda/coverage.hpp"
#include "select/kind.hpp"

namespace archload::host::audit {

struct Module {
  std::string name;
  std::string root;  // on disk
  std::vector<const Library*> libraries{};
  std::shared_ptr<Kind> kind{};
  // What sets it apart from other files of its name: "cpython-312-x86_64-linux-gnu", or "2".
  std::string tag{};
  // It has device code or variants, and is not merely another library's dependency.
  bool serves_gpus = false;

  Format format() const;
  // With a manifest: an archload plugin, whose variants can share a process.
  bool is_plugin() const;
  bool has_variants() const;
};

std::vector<Module> find_modules(const Package& package);

struct Choice {
  const Library* library = nullptr;  // null if none would load
  Coverage coverage = Coverage::kNone;
  std::string refusal{};  // why none would
};

// By the host's own search and judging, as if this package were all that is installed.
Choice choose(const Package& package, const Module& module, const Target& target);

// Whatever the host would say of the file on a CPU, wherever it lay.
Judgement judge_alone(const Module& module, const Library& library);

// The library's device code, with that of the package's own libraries that it needs.
DeviceCode code_behind(const Library& library);

// By the library's own images alone.
Coverage own_coverage(const Library& library, const Target& target);

// Translation units, each of which is one container.
struct Units {
  size_t served = 0;
  size_t total = 0;
};
Units count_units(const DeviceCode& code, const Target& target, const ImageSwitches& switches = {});

}  // namespace archload::host::audit
