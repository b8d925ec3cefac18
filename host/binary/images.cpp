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

// The addresses of containers that hold no kernels, or nothing if the wrappers are unfamiliar.
std::optional<std::set<uint64_t>> find_link_stubs(const ObjectFile& file) {
  const std::optional<Extent> wrappers = file.find(Part::kWrappers);
  if (!wrappers || wrappers->size / sizeof(Wrapper) > limits::kImages) return std::nullopt;
  std::set<uint64_t> stubs;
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
        stubs.insert(wrapper.container);
      } else {
        unresolved.insert(wrappers->address + at + offsetof(Wrapper, container));
      }
    }
    at += sizeof(Wrapper);
  }
  // With relocatable device code, the linked container is the one that holds the kernels.
  if (file.find(Part::kRelocatableContainers)) return std::set<uint64_t>{};
  stubs.merge(file.relocated_pointers(unresolved));
  return stubs;
}

OtherPlatform other_platform_of(const ObjectFile& file) {
  if (file.find(Part::kRocmCode)) return OtherPlatform::kRocm;
  return file.find(Part::kSyclCode) ? OtherPlatform::kSycl : OtherPlatform::kNone;
}

}  // namespace

DeviceCode read_device_code(const ObjectFile& file) {
  const std::optional<Extent> section = file.find(Part::kContainers);
  if (!section || section->size == 0) return {.other_platform = other_platform_of(file)};
  const std::optional<std::set<uint64_t>> stubs = find_link_stubs(file);
  DeviceCode code = read_containers(file.bytes(), *section);
  for (Container& container : code.containers) {
    container.link_stub =
        stubs && stubs->contains(section->address + (container.offset - section->offset));
  }
  code.complete = code.complete && stubs.has_value();
  return code;
}

std::vector<Container> read_further_containers(const ObjectFile& file) {
  std::vector<Container> containers;
  if (const std::optional<Extent> section = file.find(Part::kResources)) {
    containers = find_containers(file.bytes(), *section);
  }
  if (const std::optional<Extent> section = file.find(Part::kRelocatableContainers)) {
    const DeviceCode units = read_containers(file.bytes(), *section);
    if (units.complete) {
      containers.insert(containers.end(), units.containers.begin(), units.containers.end());
    }
  }
  return containers;
}

std::vector<ImageGroup> group_images(const DeviceCode& code) {
  std::map<std::pair<ImageKind, Arch>, ImageGroup> groups;
  for (const Container& container : code.containers) {
    for (const Image& image : container.images) {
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
