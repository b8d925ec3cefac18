#include "audit/minimums.hpp"

#include <set>

#include "audit/choice.hpp"
#include "cuda/least_driver.hpp"
#include "os/files.hpp"
#include "select/file_names.hpp"

namespace archload::host::audit {
namespace {

std::optional<Version> unless_zero(Version version) {
  return version == Version{} ? std::nullopt : std::optional(version);
}

Version driver_for_code(const Library& library, const DeviceCode& code, Version gpu) {
  const Image* image = deciding_image(code, gpu, Service::kFull);
  return std::max(least_driver_for_runtimes(library),
                  image != nullptr ? least_driver(*image) : Version{});
}

void keep_least(std::optional<Version>& least, const std::optional<Version>& other) {
  if (other && (!least || *other < *least)) least = other;
}

}  // namespace

Version least_driver_for_runtimes(const Library& library) {
  const auto own = [](const Library& one) {
    if (is_loose(one.kind)) return Version{};
    return least_driver_for_runtime(one.facts, read_build_name(os::file_name(one.path)).cuda);
  };
  Version least = own(library);
  for (const Library* dependency : library.bundled) least = std::max(least, own(*dependency));
  return least;
}

std::optional<Version> least_driver_for(const Library& library, Version gpu) {
  const DeviceCode code = code_behind(library);
  if (coverage_of(code, gpu) == Coverage::kNone) return std::nullopt;
  const Version least = driver_for_code(library, code, gpu);
  return least == Version{} ? std::nullopt
                            : std::optional(std::max(least, least_driver_for_gpu(gpu)));
}

std::optional<Version> least_driver_of(const Library& library) {
  std::set<Version> gpus;
  for (const Container& container : library.code().containers) {
    if (container.link_stub) continue;
    for (const Image* image : container.offered_images()) gpus.insert(image->arch.capability);
  }
  if (gpus.empty()) return unless_zero(least_driver_for_runtimes(library));
  const DeviceCode code = code_behind(library);
  std::optional<Version> least;
  for (const Version gpu : gpus)
    keep_least(least, unless_zero(driver_for_code(library, code, gpu)));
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
  // These stand for a feature of the loader, and have no number.
  constexpr std::pair<const char*, Version> kFeatures[] = {{"GLIBC_ABI_DT_RELR", {2, 36}},
                                                           {"GLIBC_ABI_DT_X86_64_PLT", {2, 42}},
                                                           {"GLIBC_ABI_GNU2_TLS", {2, 42}}};
  std::optional<Version> least = Version::parse(newest_needed(library.facts.linkage, "GLIBC_"));
  for (const VersionNeed& need : library.facts.linkage.version_needs) {
    for (const auto& [name, glibc] : kFeatures) {
      if (need.version == name) least = std::max(least, std::optional(glibc));
    }
  }
  return least;
}

}  // namespace archload::host::audit
