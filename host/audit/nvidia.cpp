#include "audit/nvidia.hpp"

#include <fmt/core.h>

#include "cuda/least_driver.hpp"
#include "os/files.hpp"
#include "select/judge.hpp"

namespace archload::host::audit {

Coverage best_coverage(const Library& library, const Target& target,
                       const ImageSwitches& switches) {
  std::vector<Coverage> seen;
  for (const Container& unit : library.code().containers) {
    if (unit.counts()) append_unique(seen, coverage_of(unit, *target.gpu, target.driver, switches));
  }
  for (const Coverage coverage :
       {Coverage::kSass, Coverage::kPartial, Coverage::kPtx, Coverage::kUnknown}) {
    if (contains(seen, coverage))
      return coverage == Coverage::kPartial ? Coverage::kSass : coverage;
  }
  return library.code().complete ? Coverage::kNone : Coverage::kUnknown;
}

std::optional<Judgement> judge_nvidia_library(const Library& library, const Target& target) {
  if (std::optional<Judgement> refusal =
          check_gpu_code(library.facts, library.code(), library.path, target)) {
    return refusal;
  }
  // Some keep old PTX for a few kernels.
  const int cuda = least_driver_for_runtime(library.facts).major;
  if (*target.gpu >= oldest_gpu_of(cuda)) return std::nullopt;
  return Judgement{Verdict::kNoImage, fmt::format("is part of CUDA {}, which has dropped {}", cuda,
                                                  target.short_text())};
}

bool is_profiler(const Library& library) {
  constexpr const char* kNames[] = {"*cupti*",        "*nvperf_*",    "libcheckpoint.*",
                                    "checkpoint.dll", "*sanitizer-*", "libcuinj*",
                                    "libaccinj*"};
  return library.facts.code.containers.empty() &&
         os::matches_any(kNames, os::file_name(library.path));
}

Version oldest_gpu_of(int cuda_major) {
  if (cuda_major >= 13) return {7, 5};
  return cuda_major == 12 ? Version{5, 0} : Version{};
}

}  // namespace archload::host::audit
