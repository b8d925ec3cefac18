#include "cuda/coverage.hpp"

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

Coverage container_coverage(const Container& container, Version gpu, std::optional<Version> driver,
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

Version driver_for_isa(Version isa) {
  // CUDA 12.6 brought no new ISA, so 8.6 to 8.8 belong to 12.7 to 12.9.
  const int skipped = isa.major == 8 && isa.minor >= 6 ? 1 : 0;
  return isa.major < 7 ? Version{} : Version{isa.major + 4, isa.minor + skipped};
}

}  // namespace

bool may_run(const Image& image, Version gpu) {
  return fit_of(image, gpu, std::nullopt) != Fit::kNo;
}

Version least_driver(const Image& image) {
  const Version for_compression = image.zstd ? Version{12, 4} : Version{};
  return image.kind == ImageKind::kPtx ? std::max(for_compression, driver_for_isa(image.isa))
                                       : for_compression;
}

Coverage coverage_of(const DeviceCode& code, Version gpu, std::optional<Version> driver,
                     const ImageSwitches& switches) {
  if (code.other_platform != OtherPlatform::kNone) return Coverage::kNone;
  if (!code.complete) return Coverage::kUnknown;
  std::vector<Coverage> seen;
  for (const Container& container : code.containers) {
    if (container.link_stub ||
        (container.images.empty() && !container.has_unknown_entries && !container.emptied())) {
      continue;
    }
    append_unique(seen, container_coverage(container, gpu, driver, switches));
  }
  const bool served = contains(seen, Coverage::kSass) || contains(seen, Coverage::kPtx);
  if (served && contains(seen, Coverage::kNone)) return Coverage::kPartial;
  if (seen.empty() || contains(seen, Coverage::kUnknown)) return Coverage::kUnknown;
  if (!served) return Coverage::kNone;
  return contains(seen, Coverage::kPtx) ? Coverage::kPtx : Coverage::kSass;
}

std::optional<Image> least_demanding_image(const DeviceCode& code, Version gpu) {
  std::optional<Image> best;
  for (const Container& container : code.containers) {
    if (container.link_stub) continue;
    for (const Image& image : container.images) {
      if (fit_of(image, gpu, std::nullopt) != Fit::kYes) continue;
      if (!best || least_driver(image) < least_driver(*best)) best = image;
    }
  }
  return best;
}

}  // namespace archload::host
