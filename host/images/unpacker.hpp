// Decompressing images. Only the command links LZ4 and zstd: choosing a variant never needs them.
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "binary/bytes.hpp"
#include "binary/images.hpp"
#include "images/kernels.hpp"

struct ZSTD_DCtx_s;

namespace archload::host {

// For one thread.
class Unpacker {
 public:
  explicit Unpacker(const Bytes& file);
  // Keeps the buffers: touching new pages costs as much as unpacking into them.
  void turn_to(const Bytes& file);

  // These throw BadFile. The content is valid until the next call.
  std::string_view content_of(const Image& image);
  std::vector<Kernel> kernels_of(const Image& image);

 private:
  // Never shrinks and is not cleared, so only the pages that are needed are touched, and once.
  class Buffer {
   public:
    char* with_room_for(size_t size);
    const char* data() const { return data_.get(); }

   private:
    std::unique_ptr<char[]> data_;
    size_t room_ = 0;
  };

  void unpack(const Entry& entry);

  const Bytes* file_;
  std::unique_ptr<ZSTD_DCtx_s, size_t (*)(ZSTD_DCtx_s*)> zstd_;
  Buffer packed_;
  Buffer unpacked_;
  std::optional<uint64_t> unpacked_entry_;  // its offset
};

}  // namespace archload::host
