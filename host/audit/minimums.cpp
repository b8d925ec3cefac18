#include "audit/minimums.hpp"

#include <set>

#include "audit/library_names.hpp"
#include "cuda/catalog.hpp"
#include "select/file_names.hpp"
#include "select/judge.hpp"

namespace archload::host::audit {
namespace {

// A runtime needs a driver of its own major. One that is linked statically shows only in its PTX.
std::optional<Version> driver_for_runtime(const Library& library) {
  if (const std::optional<Version> cuda = built_with_cuda(library.facts, library.path)) {
    return Version{cuda->major, 0};
  }
  int major = 0;
  for (const std::string& soname : library.facts.linkage.needed) {
    major = std::max(major, cuda_major_of(original_soname(soname)));
  }
  for (const Container& container : library.facts.code.containers) {
    for (const Image& image : container.images) {
      if (image.kind == ImageKind::kPtx) major = std::max(major, least_driver(image).major);
    }
  }
  return major == 0 ? std::nullopt : std::optional(Version{major, 0});
}

void keep_least(std::optional<Version>& least, const std::optional<Version>& other) {
  if (other && (!least || *other < *least)) least = other;
}

}  // namespace

std::optional<Version> least_driver_for(const Library& library, Version gpu) {
  const DeviceCode code = code_behind(library);
  const Coverage best = coverage_of(code, gpu);
  if (best == Coverage::kNone) return std::nullopt;
  std::set<Version> steps{Version{}};
  for (const Container& container : code.containers) {
    for (const Image& image : container.images) steps.insert(least_driver(image));
  }
  const auto step = std::find_if(steps.begin(), steps.end(), [&](Version driver) {
    const Coverage coverage = coverage_of(code, gpu, driver);
    return coverage == best || coverage == Coverage::kPtx || best == Coverage::kUnknown;
  });
  const std::optional<Version> runtime = driver_for_runtime(library);
  if (step == steps.end() || *step == Version{}) return runtime;
  return std::max(runtime, std::optional(*step));
}

std::optional<Version> least_driver_of(const Library& library) {
  std::set<Version> gpus;
  for (const ImageGroup& group : group_images(library.facts.code)) {
    gpus.insert(group.arch.capability);
  }
  if (gpus.empty()) return driver_for_runtime(library);
  std::optional<Version> least;
  for (const Version gpu : gpus) keep_least(least, least_driver_for(library, gpu));
  return least;
}

std::optional<Version> least_driver_of(const std::vector<Module>& modules) {
  std::optional<Version> for_all;
  for (const Module& module : modules) {
    std::optional<Version> least;
    for (const Library* library : module.libraries) keep_least(least, least_driver_of(*library));
    for_all = std::max(for_all, least);
  }
  return for_all;
}

std::optional<Version> least_glibc(const Library& library) {
  return Version::parse(newest_needed(library.facts.linkage, "GLIBC_"));
}

}  // namespace archload::host::audit
