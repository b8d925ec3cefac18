// Every variant that works on this machine, on each device that it serves.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "load/plugin.hpp"

namespace archload::host {

struct Runner {
  Candidate candidate;
  archload_device device;
  LoadedVariant loaded{};  // its variant is null if the candidate's judgement is not ok
  bool fast_math = false;

  // "sm90", "sm100.cu12", "source", ...
  std::string variant_text() const;
  // Whether it failed for a reason of its own, rather than not being meant for the device.
  bool is_broken() const;
};

// For the CPU, and for the named GPU or else one of each kind. Source is built only for a device
// that no compiled file serves. Those fit to be the reference come first: the CPU, then precise
// math.
std::vector<Runner> load_runners(const Request& request, std::optional<int> gpu);

}  // namespace archload::host
