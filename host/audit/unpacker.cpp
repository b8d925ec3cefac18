#include "audit/unpacker.hpp"

#include <lz4.h>
#include <zstd.h>

#include <new>

#include "binary/limits.hpp"

namespace archload::host::audit {

Unpacker::Unpacker(const Bytes& file) : file_(file), zstd_(ZSTD_createDCtx(), ZSTD_freeDCtx) {
  if (!zstd_) throw std::bad_alloc();
}

std::vector<Kernel> Unpacker::kernels_of(const Image& image) {
  const Entry& entry = image.entry;
  if (image.kind == ImageKind::kSass && entry.compression == Compression::kNone) {
    // Its symbols are a small part of it, and the rest need not be read.
    return read_cubin_kernels(InnerBytes(
        file_, entry.offset + entry.header_size + image.unpacked_offset, image.unpacked_size));
  }
  if (holds_ != entry.offset) unpack(entry);
  const auto content =
      std::string_view(unpacked_).substr(image.unpacked_offset, image.unpacked_size);
  return image.kind == ImageKind::kSass ? read_cubin_kernels(MemoryBytes(content))
                                        : read_ptx_kernels(content);
}

void Unpacker::unpack(const Entry& entry) {
  holds_.reset();
  const uint64_t size = entry.unpacked_size;
  const uint64_t payload = entry.offset + entry.header_size;
  if (size > limits::kUnpackedImageBytes || size / limits::kImageExpansion > entry.payload_size ||
      entry.compressed_size > std::min(entry.payload_size, limits::kUnpackedImageBytes)) {
    throw_damaged("its size is over the limit");
  }
  if (unpacked_.size() < size) unpacked_.resize(size);
  if (entry.compression == Compression::kNone) {
    file_.read_into(payload, unpacked_.data(), size);
  } else {
    packed_.resize(entry.compressed_size);
    file_.read_into(payload, packed_.data(), packed_.size());
    const uint64_t got = entry.compression == Compression::kZstd
                             ? ZSTD_decompressDCtx(zstd_.get(), unpacked_.data(), size,
                                                   packed_.data(), packed_.size())
                             : static_cast<uint64_t>(LZ4_decompress_safe(
                                   packed_.data(), unpacked_.data(),
                                   static_cast<int>(packed_.size()), static_cast<int>(size)));
    if (got != size || size == 0) throw_damaged("it does not unpack to its declared size");
  }
  holds_ = entry.offset;
}

}  // namespace archload::host::audit
