#include "binary/images.hpp"

#include <fmt/core.h>

#include <map>
#include <set>

#include "binary/containers.hpp"
#include "binary/limits.hpp"

namespace archload::host {
namespace {

struct Wrapper {
  uint32_t magic;
  uint32_t version;
  uint64_t container;
  uint64_t unused;
};

constexpr uint32_t kWrapperMagic = 0x466243B1;
constexpr uint32_t kOrdinaryWrapper = 1;
constexpr uint32_t kLinkedWrapper = 2;

// The addresses of the containers that linking added, or nothing if the wrappers are unfamiliar.
std::optional<std::set<uint64_t>> find_linked(const ObjectFile& file) {
  const std::optional<Extent> wrappers = file.find(Part::kWrappers);
  if (!wrappers || wrappers->size / sizeof(Wrapper) > limits::kImages) return std::nullopt;
  std::set<uint64_t> linked;
  std::set<uint64_t> unresolved;
  for (uint64_t at = 0; at + sizeof(Wrapper) <= wrappers->size;) {
    const auto wrapper = file.bytes().read<Wrapper>(wrappers->offset + at);
    if (at != 0 && wrapper.magic == 0 && wrapper.version == 0) {  // Windows linkers pad
      at += alignof(Wrapper);
      continue;
    }
    if (wrapper.magic != kWrapperMagic) return std::nullopt;
    if (wrapper.version != kOrdinaryWrapper) {
      if (wrapper.version != kLinkedWrapper) return std::nullopt;
      if (wrapper.container != 0) {
        linked.insert(wrapper.container);
      } else {
        unresolved.insert(wrappers->address + at + offsetof(Wrapper, container));
      }
    }
    at += sizeof(Wrapper);
  }
  linked.merge(file.relocated_pointers(unresolved));
  return linked;
}

// Where the linked container has no SASS for a GPU, the driver compiles and links the units' PTX.
std::vector<Image> linkable_ptx(const DeviceCode& units) {
  constexpr size_t kMostArchs = 16;
  std::map<Arch, Image> candidates;
  for (const Container& unit : units.containers) {
    for (const Image& image : unit.images) {
      if (image.kind == ImageKind::kPtx) candidates.try_emplace(image.arch, image);
    }
  }
  if (!units.complete || candidates.size() > kMostArchs) return {};
  std::vector<Image> linkable;
  for (auto& [arch, candidate] : candidates) {
    const auto runs_where_it_does = [&wanted = arch](const Image& image) {
      return image.kind == ImageKind::kPtx &&
             (image.arch == wanted ||
              (image.arch.suffix == 0 && image.arch.capability <= wanted.capability));
    };
    const bool in_every_unit =
        std::all_of(units.containers.begin(), units.containers.end(), [&](const Container& unit) {
          return std::any_of(unit.images.begin(), unit.images.end(), runs_where_it_does);
        });
    candidate.borrowed = true;
    if (in_every_unit) linkable.push_back(candidate);
  }
  return linkable;
}

OtherPlatform other_platform_of(const ObjectFile& file) {
  if (file.find(Part::kRocmCode)) return OtherPlatform::kRocm;
  return file.find(Part::kSyclCode) ? OtherPlatform::kSycl : OtherPlatform::kNone;
}

}  // namespace

DeviceCode read_device_code(const ObjectFile& file) {
  const std::optional<Extent> section = file.find(Part::kContainers);
  if (!section || section->size == 0) return {.other_platform = other_platform_of(file)};
  const std::optional<std::set<uint64_t>> linked = find_linked(file);
  DeviceCode code = read_containers(file.bytes(), *section);
  const std::optional<Extent> units = file.find(Part::kRelocatableContainers);
  const std::vector<Image> linkable =
      units ? linkable_ptx(read_containers(file.bytes(), *units)) : std::vector<Image>{};
  for (Container& container : code.containers) {
    if (!linked || !linked->contains(section->address + (container.offset - section->offset)))
      continue;
    // With relocatable device code, the linked container is the one that holds the kernels.
    container.link_stub = !units;
    container.images.insert(container.images.end(), linkable.begin(), linkable.end());
  }
  code.complete = code.complete && linked.has_value();
  return code;
}

std::vector<ImageGroup> group_images(const DeviceCode& code) {
  std::map<std::pair<ImageKind, Arch>, ImageGroup> groups;
  for (const Container& container : code.containers) {
    for (const Image& image : container.images) {
      if (image.borrowed) continue;
      ImageGroup& group =
          groups.try_emplace({image.kind, image.arch}, ImageGroup{image.kind, image.arch})
              .first->second;
      ++group.count;
      group.bytes += image.bytes;
    }
  }
  std::vector<ImageGroup> sorted;
  sorted.reserve(groups.size());
  for (const auto& [key, group] : groups) sorted.push_back(group);
  return sorted;
}

std::string describe_images(const DeviceCode& code) {
  std::map<ImageKind, std::set<Arch>> present;
  for (const Container& container : code.containers) {
    if (container.link_stub) continue;
    for (const Image& image : container.images) present[image.kind].insert(image.arch);
  }
  Strings kinds;
  for (const auto& [kind, archs] : present) {
    Strings names;
    for (const Arch& arch : archs) names.push_back(arch.text());
    kinds.push_back((kind == ImageKind::kSass ? "SASS " : "PTX ") + join(names, ", "));
  }
  if (!kinds.empty()) return join(kinds, " and ");
  if (code.other_platform != OtherPlatform::kNone) {
    return fmt::format("{} code, which is not CUDA", platform_name(code.other_platform));
  }
  const bool slimmed = std::any_of(code.containers.begin(), code.containers.end(),
                                   [](const Container& container) { return container.emptied(); });
  return slimmed ? "containers that slimming has emptied" : "no device code";
}

}  // namespace archload::host
