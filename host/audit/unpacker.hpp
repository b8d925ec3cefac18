// Decompressing images. Only the command links LZ4 and zstd: choosing a variant never needs them.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "binary/bytes.hpp"
#include "binary/cubin_start.hpp"
#include "binary/images.hpp"

struct ZSTD_DCtx_s;

namespace archload::host::audit {

// For one thread.
class Unpacker {
 public:
  explicit Unpacker(const Bytes& file);
  // Keeps the buffers: touching new pages costs as much as unpacking into them.
  void turn_to(const Bytes& file);

  // These throw BadFile.
  std::vector<Kernel> kernels_of(const Image& image);
  std::optional<Version> source_capability_of(const Image& sass);

 private:
  class ImageStart;

  void open(const Entry& entry);
  void read_packed(uint64_t count);
  // The open entry's content, as far as it is unpacked: at least `count` bytes, or all.
  std::string_view unpack(uint64_t count);
  // False unless that many bytes came out.
  bool unpack_start(size_t count);
  void unpack_all();

  const Bytes* file_;
  std::unique_ptr<ZSTD_DCtx_s, size_t (*)(ZSTD_DCtx_s*)> zstd_;
  std::string packed_;  // as far as it is read
  // Never shrinks and is not cleared, so only the pages that are needed are touched, and once.
  std::unique_ptr<char[]> unpacked_;
  size_t room_ = 0;
  std::optional<Entry> open_;
  size_t packed_used_ = 0;
  size_t unpacked_size_ = 0;
};

}  // namespace archload::host::audit
