// Reading a .tar.zst from start to end. Everything here throws BadFile.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "binary/bytes.hpp"

struct ZSTD_DCtx_s;

namespace archload::host {

struct TarEntry {
  enum class Type { kFile, kSymbolicLink, kHardLink, kOther };

  std::string name{};
  Type type = Type::kOther;
  uint64_t size = 0;
  std::string target{};  // of a link
};

class ZstdTarReader {
 public:
  // It unpacks no more than `most_bytes`, headers included.
  ZstdTarReader(const Bytes& packed, uint64_t most_bytes);

  // Passes over what is left of the entry before.
  std::optional<TarEntry> next();
  // Up to `count` more bytes of the entry; empty at its end.
  std::string read(uint64_t count);

 private:
  std::string unpack(size_t count);
  void skip_rest();

  const Bytes& packed_;
  uint64_t most_bytes_;
  std::unique_ptr<ZSTD_DCtx_s, size_t (*)(ZSTD_DCtx_s*)> zstd_;
  std::string input_;
  size_t input_used_ = 0;
  uint64_t packed_read_ = 0;
  uint64_t unpacked_ = 0;
  uint64_t left_ = 0;
};

}  // namespace archload::host
