#include "cuda/least_driver.hpp"

#include <map>

#include "cuda/catalog.hpp"
#include "cuda/coverage.hpp"

namespace archload::host {
namespace {

constexpr Version kFirstWithZstd{12, 4};
constexpr Version kFirstWithConcat{13, 4};

// Each GPU from which on a newer driver is needed, and that driver.
constexpr std::pair<Version, Version> kFirstDrivers[] = {
    {{7, 0}, {9, 0}},   {{7, 5}, {10, 0}},  {{8, 0}, {11, 0}},  {{8, 6}, {11, 1}},
    {{8, 7}, {11, 4}},  {{8, 8}, {13, 0}},  {{8, 9}, {11, 8}},  {{10, 0}, {12, 8}},
    {{10, 3}, {12, 9}}, {{10, 7}, {13, 4}}, {{11, 0}, {13, 0}}, {{12, 0}, {12, 8}},
    {{12, 1}, {12, 9}}};

Version driver_for_isa(Version isa) {
  // CUDA 12.6 brought no new ISA, so 8.6 to 8.8 belong to 12.7 to 12.9.
  const int skipped = isa.major == 8 && isa.minor >= 6 ? 1 : 0;
  return isa.major < 7 ? Version{} : Version{isa.major + 4, isa.minor + skipped};
}

template <class Visit>
void visit_images_and_units(const DeviceCode& code, const Visit& visit) {
  const std::vector<Container>* visited = nullptr;  // all linked containers have the same units
  for (const Container& container : code.containers) {
    for (const Image& image : container.images) visit(image, container);
    if (!container.units || container.units.get() == visited) continue;
    visited = container.units.get();
    for (const Container& unit : *visited) {
      for (const Image& image : unit.images) visit(image, unit);
    }
  }
}

}  // namespace

Version least_driver(const Image& image) {
  return std::max({image.kind == ImageKind::kPtx ? driver_for_isa(image.isa) : Version{},
                   Version{image.toolkit.major, 0}, image.zstd ? kFirstWithZstd : Version{},
                   image.concatenated ? kFirstWithConcat : Version{}});
}

Version least_driver_for_gpu(Version gpu) {
  Version least;
  for (const auto& [from, driver] : kFirstDrivers) {
    if (from <= gpu) least = driver;
  }
  return least;
}

Version least_driver_for_runtime(const LibraryFacts& facts, std::optional<Version> named_for) {
  const std::optional<Version> declared = facts.manifest ? facts.manifest->cuda : std::nullopt;
  int major = declared.value_or(Version{}).major;
  bool names_runtime = facts.manifest.has_value();
  for (const std::string& needed : facts.linkage.needed) {
    const std::string soname = original_soname(needed);
    major = std::max(major, cuda_major_of(soname));
    names_runtime |= short_name_of(soname) == "cudart" && cuda_major_of(soname) != 0;
  }
  if (names_runtime) return {major, 0};
  // A runtime that is linked statically is as new as the newest code that it registers.
  visit_images_and_units(facts.code, [&](const Image& image, const Container&) {
    major = std::max(major, least_driver(image).major);
  });
  return {std::max(major, named_for.value_or(Version{}).major), 0};
}

const Image* deciding_image(const DeviceCode& code, Version gpu, Service service) {
  std::map<Version, const Image*> steps;
  visit_images_and_units(code, [&](const Image& image, const Container& container) {
    if (!container.link_stub && may_run(image, gpu)) steps.emplace(least_driver(image), &image);
  });
  const auto count_served = [&](std::optional<Version> driver) {
    return std::ranges::count_if(code.containers, [&](const Container& container) {
      return container.counts() && coverage_of(container, gpu, driver) != Coverage::kNone;
    });
  };
  const auto wanted = std::max<std::ptrdiff_t>(service == Service::kFull ? count_served({}) : 1, 1);
  for (const auto& [driver, image] : steps) {
    if (count_served(driver) >= wanted) return image;
  }
  return nullptr;
}

}  // namespace archload::host
