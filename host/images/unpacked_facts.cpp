#include "images/unpacked_facts.hpp"

#include "binary/cubin.hpp"
#include "binary/limits.hpp"
#include "images/unpacker.hpp"

namespace archload::host {
namespace {

constexpr Version kFirstWithTiles{13, 3};

std::optional<CubinFacts> unpack_cubin_facts(const Image& image, Unpacker& unpacker) {
  try {
    return read_cubin_facts(MemoryBytes(unpacker.content_of(image)));
  } catch (const BadFile&) {
    return std::nullopt;
  }
}

// By the smallest compressed cubin, and by any that were read before.
Version find_toolkit(DeviceCode& code, Unpacker& unpacker) {
  Version newest;
  Image* smallest = nullptr;
  for (Container& container : code.containers) {
    for (Image& image : container.images) {
      newest = std::max(newest, image.toolkit);
      if (image.kind != ImageKind::kSass || image.entry.compression == Compression::kNone) continue;
      if (smallest == nullptr || image.entry.unpacked_size < smallest->entry.unpacked_size) {
        smallest = &image;
      }
    }
  }
  if (smallest == nullptr) return newest;
  const Version toolkit = unpack_cubin_facts(*smallest, unpacker).value_or(CubinFacts{}).toolkit;
  smallest->toolkit = std::max(smallest->toolkit, toolkit);
  return std::max(newest, toolkit);
}

void find_exact_cubins(DeviceCode& code, const std::vector<Version>& gpus, Unpacker& unpacker) {
  uint64_t unpacked = 0;
  for (Container& container : code.containers) {
    for (Image& image : container.images) {
      const Version built = image.arch.capability;
      const auto is_a_relative = [&](Version gpu) {
        return gpu.major == built.major && gpu > built;
      };
      if (!may_be_more_exact(image) || image.entry.compression == Compression::kNone ||
          std::ranges::none_of(gpus, is_a_relative)) {
        continue;
      }
      unpacked += std::min(image.unpacked_size, limits::kUnpackedImageBytes);
      if (unpacked > limits::kUnpackedLibraryBytes) {
        code.complete = false;
        return;
      }
      if (const auto cubin = unpack_cubin_facts(image, unpacker)) correct_image(image, *cubin);
    }
  }
}

// nvcc gives a container to a .cu file that has only host code, as cuFFT has one.
void pass_over_lone_empty_unit(DeviceCode& code, Unpacker& unpacker) {
  constexpr uint64_t kLargestEmptyImage = 4096;
  if (std::ranges::count_if(code.containers, &Container::counts) != 1) return;
  Container& unit = *std::ranges::find_if(code.containers, &Container::counts);
  if (unit.units || unit.has_unknown_entries || unit.images.empty()) return;
  try {
    unit.link_stub = std::ranges::all_of(unit.images, [&](const Image& image) {
      return image.kind == ImageKind::kSass && image.unpacked_size <= kLargestEmptyImage &&
             unpacker.kernels_of(image).empty();
    });
  } catch (const BadFile&) {
    unit.link_stub = false;
  }
}

}  // namespace

DeviceCode with_unpacked_facts(const Bytes& file, LibraryFacts& facts,
                               const std::vector<Version>& gpus) {
  if (facts.code.containers.empty()) return facts.code;
  Unpacker unpacker(file);
  const Version toolkit = find_toolkit(facts.code, unpacker);
  DeviceCode code = facts.code;
  if (toolkit >= kFirstWithTiles) find_exact_cubins(code, gpus, unpacker);
  if (facts.linkage.is_shared_library && !facts.manifest) pass_over_lone_empty_unit(code, unpacker);
  return code;
}

}  // namespace archload::host
