// Slimming a wheel.
#pragma once

#include "slim/job.hpp"
#include "slim/wheel_file.hpp"

namespace archload::host::slim {

struct SlimmedWheel {
  StagedWheel staged;
  std::vector<FileOutcome> files;
};

// With the `added` entries too.
SlimmedWheel stage_slimmed(const Job& job, const WheelFile& wheel, WheelFiles added,
                           Staging& staging, Notes& notes);

}  // namespace archload::host::slim
