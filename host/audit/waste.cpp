#include "audit/waste.hpp"

#include <algorithm>
#include <set>

#include "audit/choice.hpp"
#include "select/search.hpp"

namespace archload::host::audit {
namespace {

// The listed GPUs, and any other that the library was built for.
std::set<Version> gpus_that_get(const Package& package, const Module& module,
                                const Library& library) {
  std::set<Version> gpus(std::begin(kListedGpus), std::end(kListedGpus));
  for (const ImageGroup& group : group_images(library.facts.code))
    gpus.insert(group.arch.capability);
  if (!module.serves_gpus || !Arch::from_folder(library.variant) || package.single_file)
    return gpus;
  std::erase_if(gpus, [&](Version gpu) {
    const Target target{.gpu = gpu};
    return !contains(arch_folders(target, true), library.variant) &&
           !contains(choose(package, module, target).libraries(), &library);
  });
  return gpus;
}

bool is_shadowed(const Image& image, const Container& container) {
  const auto is_sass = [](const Image& one, char suffix) {
    return one.kind == ImageKind::kSass && one.arch == Arch{{9, 0}, suffix};
  };
  return is_sass(image, 0) && std::ranges::any_of(container.images, [&](const Image& other) {
           return is_sass(other, 'a');
         });
}

}  // namespace

Waste find_waste(const Package& package, const std::vector<Module>& modules) {
  Waste waste;
  for (const Module& module : modules) {
    for (const Library* library : module.libraries) {
      if (!library->is_linked() || !library->has_device_code()) continue;
      const std::set<Version> gpus = gpus_that_get(package, module, *library);
      for (const Container& container : library->facts.code.containers) {
        if (container.link_stub) continue;
        for (const Image& image : container.images) {
          if (is_shadowed(image, container) ||
              std::ranges::none_of(gpus, [&](Version gpu) { return may_run(image, gpu); })) {
            waste.never_used[library->shown] += image.bytes;
          }
          if (image.entry.compression == Compression::kNone) {
            waste.uncompressed[library->shown] += image.bytes;
          }
        }
      }
    }
  }
  return waste;
}

}  // namespace archload::host::audit
