#include "cuda/coverage.hpp"

#include "cuda/least_driver.hpp"

namespace archload::host {
namespace {

enum class Fit { kNo, kMaybe, kYes };

constexpr Version kOrin{8, 7};
constexpr Version kThorBefore13{10, 1};
constexpr Version kThor{11, 0};

bool is_tegra(Version capability) {
  constexpr Version kTegra[] = {{7, 2}, kOrin, {8, 8}, kThorBefore13};
  return contains(kTegra, capability);
}

Fit fit_of(const Image& image, Version gpu, std::optional<Version> driver) {
  const Version built = image.arch.capability;
  if (built == gpu) return Fit::kYes;
  if (image.kind == ImageKind::kPtx && image.arch.suffix == 0) {
    return built < gpu ? Fit::kYes : Fit::kNo;
  }
  if (built == kThorBefore13 && gpu == kThor) return Fit::kMaybe;  // one chip, renumbered
  if (image.arch.suffix == 'a' || built.major != gpu.major || built > gpu) return Fit::kNo;
  if (gpu == kOrin && (!driver || *driver >= Version{13, 2})) return Fit::kMaybe;
  return is_tegra(built) || is_tegra(gpu) ? Fit::kNo : Fit::kYes;
}

Coverage coverage_by_images(const Container& container, Version gpu, std::optional<Version> driver,
                            const ImageSwitches& switches) {
  bool ptx = false;
  bool doubt = container.has_unknown_entries;
  for (const Image& image : container.images) {
    if ((driver && *driver < least_driver(image)) || !switches.against(image.kind).empty())
      continue;
    const Fit fit = fit_of(image, gpu, driver);
    if (fit == Fit::kYes && image.kind == ImageKind::kSass) return Coverage::kSass;
    ptx = ptx || fit == Fit::kYes;
    doubt = doubt || fit == Fit::kMaybe;
  }
  if (ptx) return Coverage::kPtx;
  return doubt ? Coverage::kUnknown : Coverage::kNone;
}

// nvlink only warns of a unit that has nothing for the GPU, and leaves its kernels out.
bool was_left_out(const Container& unit, Version gpu) {
  return !is_tegra(gpu) && (!unit.images.empty() || unit.emptied()) &&
         coverage_by_images(unit, gpu, std::nullopt, {}) == Coverage::kNone;
}

}  // namespace

bool may_run(const Image& image, Version gpu) {
  return fit_of(image, gpu, std::nullopt) != Fit::kNo;
}

Coverage coverage_of(const Container& container, Version gpu, std::optional<Version> driver,
                     const ImageSwitches& switches) {
  const Coverage own = coverage_by_images(container, gpu, driver, switches);
  if (!container.units) return own;
  if (is_served(own)) {
    const auto is_missing = [&](const Container& unit) { return was_left_out(unit, gpu); };
    return std::ranges::any_of(*container.units, is_missing) ? Coverage::kPartial : own;
  }
  // The driver links the units that it has code for, and fails only if they use another.
  std::optional<Coverage> worst;
  bool lacks_a_unit = false;
  bool has_own_code = false;
  for (const Container& unit : *container.units) {
    if (!unit.counts()) continue;
    const Coverage coverage = coverage_by_images(unit, gpu, driver, switches);
    if (coverage == Coverage::kNone && unit.is_device_runtime) return own;
    lacks_a_unit = lacks_a_unit || coverage == Coverage::kNone;
    has_own_code = has_own_code || (coverage != Coverage::kNone && !unit.is_device_runtime);
    if (coverage != Coverage::kNone) worst = std::max(worst, std::optional(coverage));
  }
  if (!lacks_a_unit) return worst.value_or(own);
  if (!has_own_code) return own;
  return worst == Coverage::kUnknown ? Coverage::kUnknown : Coverage::kPartial;
}

Coverage coverage_of(const DeviceCode& code, Version gpu, std::optional<Version> driver,
                     const ImageSwitches& switches) {
  if (code.other_platform != OtherPlatform::kNone) return Coverage::kNone;
  if (!code.complete) return Coverage::kUnknown;
  std::vector<Coverage> seen;
  for (const Container& container : code.containers) {
    if (container.counts()) append_unique(seen, coverage_of(container, gpu, driver, switches));
  }
  const bool served = contains(seen, Coverage::kSass) || contains(seen, Coverage::kPtx);
  if (contains(seen, Coverage::kPartial) || (served && contains(seen, Coverage::kNone))) {
    return Coverage::kPartial;
  }
  if (seen.empty() || contains(seen, Coverage::kUnknown)) return Coverage::kUnknown;
  if (!served) return Coverage::kNone;
  return contains(seen, Coverage::kPtx) ? Coverage::kPtx : Coverage::kSass;
}

}  // namespace archload::host
