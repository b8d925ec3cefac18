#include "images/unpacker.hpp"

#include <lz4.h>
#include <zstd.h>

#include <bit>
#include <new>

#include "binary/limits.hpp"

namespace archload::host {

char* Unpacker::Buffer::with_room_for(size_t size) {
  if (room_ < size || !data_) {
    room_ = 0;
    data_.reset(new char[std::bit_ceil(size)]);
    room_ = std::bit_ceil(size);
  }
  return data_.get();
}

Unpacker::Unpacker(const Bytes& file) : file_(&file), zstd_(ZSTD_createDCtx(), ZSTD_freeDCtx) {
  if (!zstd_) throw std::bad_alloc();
}

void Unpacker::turn_to(const Bytes& file) {
  file_ = &file;
  unpacked_entry_.reset();
}

std::string_view Unpacker::content_of(const Image& image) {
  if (unpacked_entry_ != image.entry.offset) unpack(image.entry);
  return {unpacked_.data() + image.unpacked_offset, image.unpacked_size};
}

std::vector<Kernel> Unpacker::kernels_of(const Image& image) {
  const Entry& entry = image.entry;
  if (image.kind == ImageKind::kPtx) return read_ptx_kernels(content_of(image));
  if (entry.compression != Compression::kNone) {
    return read_cubin_kernels(MemoryBytes(content_of(image)));
  }
  // Its symbols are a small part of it, and the rest need not be read.
  return read_cubin_kernels(InnerBytes(
      *file_, entry.offset + entry.header_size + image.unpacked_offset, image.unpacked_size));
}

void Unpacker::unpack(const Entry& entry) {
  unpacked_entry_.reset();
  const uint64_t size = entry.unpacked_size;
  if (size > limits::kUnpackedImageBytes || size / limits::kImageExpansion > entry.payload_size ||
      entry.compressed_size > std::min(entry.payload_size, limits::kUnpackedImageBytes)) {
    throw_damaged("its size is over the limit");
  }
  char* const to = unpacked_.with_room_for(size);
  const uint64_t start = entry.offset + entry.header_size;
  if (entry.compression == Compression::kNone) {
    file_->read_into(start, to, size);
  } else {
    if (size == 0) throw_damaged("it declares no size");
    char* const from = packed_.with_room_for(entry.compressed_size);
    file_->read_into(start, from, entry.compressed_size);
    const uint64_t got =
        entry.compression == Compression::kZstd
            ? ZSTD_decompressDCtx(zstd_.get(), to, size, from, entry.compressed_size)
            : static_cast<uint64_t>(LZ4_decompress_safe(
                  from, to, static_cast<int>(entry.compressed_size), static_cast<int>(size)));
    if (got != size) throw_damaged("it does not unpack to its declared size");
  }
  unpacked_entry_ = entry.offset;
}

}  // namespace archload::host
