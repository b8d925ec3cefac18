// The device code in a library. NVIDIA doesn't document the format, so whatever is unfamiliar is
// recorded as unknown, never as unfit.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/target.hpp"

namespace archload::host {

class ObjectFile;

enum class ImageKind { kSass, kPtx };

constexpr const char* image_kind_name(ImageKind kind) {
  return kind == ImageKind::kSass ? "sass" : "ptx";
}

enum class Compression { kNone, kLz4, kZstd };

// Where an image lies in its file. Those that `nvcc --concat` packs together share one entry.
struct Entry {
  uint64_t offset = 0;
  uint64_t header_size = 0;
  uint64_t payload_size = 0;
  Compression compression = Compression::kNone;
  uint64_t compressed_size = 0;  // the payload is padded
  uint64_t unpacked_size = 0;

  uint64_t size() const { return header_size + payload_size; }
};

struct Image {
  ImageKind kind = ImageKind::kSass;
  Arch arch{};
  Version isa{};       // of PTX
  bool zstd = false;   // as --compress-mode makes it
  uint64_t bytes = 0;  // of the payload, or its share of one
  Entry entry{};
  uint64_t unpacked_offset = 0;  // within the entry's unpacked payload
  uint64_t unpacked_size = 0;
  bool concatenated = false;  // as --concat packs it
  Version toolkit{};          // SASS was built with this CUDA or a later one
};

// One translation unit's images. The driver picks one from each container.
struct Container {
  std::vector<Image> images{};
  bool has_unknown_entries = false;
  bool link_stub = false;          // added by linking with nvcc; holds no kernels
  bool is_device_runtime = false;  // libcudadevrt's unit, which is linked only where it is used
  uint64_t offset = 0;
  uint64_t header_size = 0;
  uint64_t entries_size = 0;
  uint64_t zeros_after = 0;
  // Of relocatable code. The driver links them where this container has no image for the GPU.
  std::shared_ptr<const std::vector<Container>> units{};
  size_t file = 0;  // which one it lies in, where several files are judged together

  uint64_t entries_offset() const { return offset + header_size; }
  uint64_t end() const { return entries_offset() + entries_size; }
  // Slimming took all its images, so its kernels run nowhere. The gap is more than any padding.
  bool emptied() const { return header_size != 0 && entries_size == 0 && zeros_after >= 48; }
  // Whether a GPU needs something from it.
  bool counts() const {
    return !link_stub && (!images.empty() || has_unknown_entries || emptied() || units);
  }
  // Its images, and those of the unit with the fewest, which is what limits a link.
  std::vector<const Image*> offered_images() const;
};

// Device code for GPUs that are not NVIDIA's.
enum class OtherPlatform { kNone, kRocm, kSycl };

constexpr const char* platform_name(OtherPlatform platform) {
  constexpr const char* kNames[] = {"", "ROCm", "SYCL"};
  return kNames[static_cast<int>(platform)];
}

struct DeviceCode {
  std::vector<Container> containers{};
  bool complete = false;     // these are known to be all that the library registers
  bool has_section = false;  // for containers, even if none could be read
  OtherPlatform other_platform = OtherPlatform::kNone;
  bool wrappers_lead_nowhere = false;  // so the library registers none of its kernels
};

DeviceCode read_device_code(const ObjectFile& file);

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
