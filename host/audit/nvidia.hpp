// NVIDIA's libraries pick their kernels by GPU, so they serve each with only a part of their code.
#pragma once

#include "audit/library.hpp"
#include "cuda/coverage.hpp"

namespace archload::host::audit {

// That of the unit which serves the GPU best.
Coverage best_coverage(const Library& library, const Target& target,
                       const ImageSwitches& switches = {});

// Why it cannot serve the target at all, if it cannot.
std::optional<Judgement> judge_nvidia_library(const Library& library, const Target& target);

// A profiler's images patch other people's kernels, and nothing else needs them.
bool is_profiler(const Library& library);

// Nothing that is built with that CUDA runs on an older GPU.
Version oldest_gpu_of(int cuda_major);

}  // namespace archload::host::audit
