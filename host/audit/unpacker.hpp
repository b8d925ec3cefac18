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
  void unpack(const Entry& entry);

  const Bytes& file_;
  std::unique_ptr<ZSTD_DCtx_s, size_t (*)(ZSTD_DCtx_s*)> zstd_;
  std::string packed_;
  std::string unpacked_;           // never shrinks, so its pages are touched once
  std::optional<uint64_t> holds_;  // the offset of the entry that is unpacked there
};

}  // namespace archload::host::audit
