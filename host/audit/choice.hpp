// Which of a module's files a target would get, and how well that serves it.
#pragma once

#include "audit/modules.hpp"
#include "cuda/coverage.hpp"

namespace archload::host::audit {

struct Choice {
  const Library* library = nullptr;  // null if none would load
  Coverage coverage = Coverage::kNone;
  std::string refusal{};  // why none would

  // For a plugin:
  Strings ops{};                // whose calls reach the library
  std::string ops_text{};       // the same, saying which are only declined calls
  std::vector<Choice> later{};  // the variants that add ops to it
  Strings lacking_ops{};        // those that only other targets get

  // The library, if any, and those of `later`.
  std::vector<const Library*> libraries() const;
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
