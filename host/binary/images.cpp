#include "binary/images.hpp"

#include <fmt/core.h>

#include <map>
#include <set>

#include "base/text.hpp"
#include "binary/containers.hpp"
#include "binary/cubin.hpp"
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

// The addresses of the containers that the wrappers register.
struct Registered {
  std::set<uint64_t> all;
  std::set<uint64_t> linked;
};

// Nothing if the wrappers are unfamiliar.
std::optional<Registered> read_wrappers(const ObjectFile& file) {
  const std::optional<Extent> wrappers = file.find(Part::kWrappers);
  if (!wrappers || wrappers->size / sizeof(Wrapper) > limits::kImages) return std::nullopt;
  Registered known;
  Registered unresolved;
  for (uint64_t at = 0; at + sizeof(Wrapper) <= wrappers->size;) {
    const auto wrapper = file.bytes().read<Wrapper>(wrappers->offset + at);
    if (at != 0 && wrapper.magic == 0 && wrapper.version == 0) {  // Windows linkers pad
      at += alignof(Wrapper);
      continue;
    }
    if (wrapper.magic != kWrapperMagic ||
        (wrapper.version != kOrdinaryWrapper && wrapper.version != kLinkedWrapper)) {
      return std::nullopt;
    }
    Registered& list = wrapper.container != 0 ? known : unresolved;
    const uint64_t address = wrapper.container != 0
                                 ? wrapper.container
                                 : wrappers->address + at + offsetof(Wrapper, container);
    list.all.insert(address);
    if (wrapper.version == kLinkedWrapper) list.linked.insert(address);
    at += sizeof(Wrapper);
  }
  known.all.merge(file.relocated_pointers(unresolved.all));
  known.linked.merge(file.relocated_pointers(unresolved.linked));
  return known;
}

bool leads_to_container(const ObjectFile& file, uint64_t address) {
  const std::optional<uint64_t> at = file.offset_of_address(address);
  return at && file.bytes().holds(*at, sizeof kContainerMagic) &&
         file.bytes().read<uint32_t>(*at) == kContainerMagic;
}

// Each unit has a text "def NAME" there, in the units' order.
void mark_device_runtime(const ObjectFile& file, std::vector<Container>& units) {
  const std::optional<Extent> section = file.find(Part::kUnitNames);
  if (!section || !file.bytes().holds(section->offset, section->size)) return;
  const std::string names =
      file.bytes().read_text(section->offset, std::min(section->size, limits::kLinkageTextBytes));
  size_t index = 0;
  for (const std::string& name : split(names, {"\0", 1})) {
    if (!name.starts_with("def ") || index == units.size()) continue;
    units[index++].is_device_runtime = name.find("_cuda_device_runtime_cu") != std::string::npos;
  }
}

std::shared_ptr<const std::vector<Container>> read_units(const ObjectFile& file) {
  const std::optional<Extent> section = file.find(Part::kRelocatableContainers);
  if (!section) return nullptr;
  DeviceCode units = read_containers(file.bytes(), *section);
  mark_device_runtime(file, units.containers);
  if (!units.complete) units.containers.push_back({.has_unknown_entries = true});
  return std::make_shared<const std::vector<Container>>(std::move(units.containers));
}

OtherPlatform other_platform_of(const ObjectFile& file) {
  if (file.find(Part::kRocmCode)) return OtherPlatform::kRocm;
  return file.find(Part::kSyclCode) ? OtherPlatform::kSycl : OtherPlatform::kNone;
}

}  // namespace

DeviceCode read_device_code(const ObjectFile& file) {
  const std::optional<Extent> section = file.find(Part::kContainers);
  if (!section || section->size == 0) return {.other_platform = other_platform_of(file)};
  DeviceCode code = read_containers(file.bytes(), *section);
  consult_uncompressed_cubins(file.bytes(), code.containers);
  std::optional<Registered> registered = read_wrappers(file);
  if (!registered) {
    code.complete = false;
    return code;
  }
  const std::shared_ptr<const std::vector<Container>> units = read_units(file);
  size_t linked_with_units = 0;
  for (Container& container : code.containers) {
    const uint64_t address = section->address + (container.offset - section->offset);
    if (file.offset_of_address(address) == container.offset) registered->all.erase(address);
    if (!registered->linked.contains(address)) continue;
    // With relocatable device code, the linked container is the one that holds the kernels.
    container.link_stub = !units;
    container.units = units;
    if (units && ++linked_with_units > limits::kDeviceLinks) return {.has_section = true};
  }
  code.wrappers_lead_nowhere =
      !code.containers.empty() && !std::ranges::all_of(registered->all, [&](uint64_t address) {
        return leads_to_container(file, address);
      });
  return code;
}

std::vector<const Image*> Container::offered_images() const {
  const Container* narrowest = nullptr;
  for (size_t index = 0; units && index < units->size(); ++index) {
    const Container& unit = (*units)[index];
    if (narrowest == nullptr || unit.images.size() < narrowest->images.size()) narrowest = &unit;
  }
  std::vector<const Image*> offered;
  for (const Container* each : {this, narrowest}) {
    for (size_t index = 0; each != nullptr && index < each->images.size(); ++index) {
      offered.push_back(&each->images[index]);
    }
  }
  return offered;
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
    for (const Image* image : container.offered_images()) present[image->kind].insert(image->arch);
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
  if (!slimmed && (!code.containers.empty() || code.has_section) && !code.complete) {
    return "device code in an unfamiliar form";
  }
  return slimmed ? "containers that slimming has emptied" : "no device code";
}

}  // namespace archload::host
