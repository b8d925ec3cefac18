// Decompressing images. Only the command links LZ4 and zstd: choosing a variant never needs them.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "binary/bytes.hpp"
#include "binary/images.hpp"
#include "binary/kernels.hpp"

struct ZSTD_DCtx_s;

namespace archload::host::audit {

// For one thread.
class Unpacker {
 public:
  explicit Unpacker(const Bytes& file);

  // Throws BadFile.
  std::vector<Kernel> kernels_of(const Image& image);

 private:
  class ImageStart;

  void open(const Entry& entry);
  // The open entry's content, as far as it is unpacked: at least `count` bytes, or all.
  std::string_view unpack(uint64_t count);
  // False unless that many bytes came out.
  bool unpack_start(size_t count);
  void unpack_all();

  const Bytes& file_;
  std::unique_ptr<ZSTD_DCtx_s, size_t (*)(ZSTD_DCtx_s*)> zstd_;
  std::string packed_;
  // Never shrinks and is not cleared, so only the pages that are needed are touched, and once.
  std::unique_ptr<char[]> unpacked_;
  size_t room_ = 0;
  std::optional<Entry> open_;
  size_t packed_used_ = 0;
  size_t unpacked_size_ = 0;
};

}  // namespace archload::host::audit
