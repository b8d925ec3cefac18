// The device code in a library. NVIDIA doesn't document the format, so whatever is unfamiliar is
// recorded as unknown, never as unfit.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/target.hpp"

namespace archload::host {

class ElfFile;

enum class ImageKind { kSass, kPtx };

constexpr const char* image_kind_name(ImageKind kind) {
  return kind == ImageKind::kSass ? "sass" : "ptx";
}

struct Image {
  ImageKind kind = ImageKind::kSass;
  Arch arch{};
  Version isa{};      // of PTX
  bool zstd = false;  // as --compress-mode makes it
  uint64_t bytes = 0;
};

// One translation unit's images. The driver picks one from each container.
struct Container {
  std::vector<Image> images{};
  bool has_unknown_entries = false;
  bool link_stub = false;  // added by linking with nvcc; holds no kernels
};

struct DeviceCode {
  std::vector<Container> containers{};
  bool complete = false;  // these are known to be all that the library registers
};

DeviceCode read_device_code(const ElfFile& elf);

struct ImageGroup {
  ImageKind kind;
  Arch arch;
  uint64_t count = 0;
  uint64_t bytes = 0;
};

// Every image by kind and architecture, those of link stubs too, as cuobjdump lists them.
std::vector<ImageGroup> group_images(const DeviceCode& code);

// "SASS 80, 90a and PTX 90", without link stubs.
std::string describe_images(const DeviceCode& code);

}  // namespace archload::host
