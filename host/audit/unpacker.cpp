#include "audit/unpacker.hpp"

#include <lz4.h>
#include <zstd.h>

#include <bit>
#include <new>

#include "binary/limits.hpp"

namespace archload::host::audit {

constexpr uint64_t kLeastStep = 16 << 10;

class Unpacker::ImageStart final : public LeadingBytes {
 public:
  ImageStart(Unpacker& unpacker, const Image& image) : unpacker_(unpacker), image_(image) {}

  std::string_view first(size_t count) override {
    return unpacker_
        .unpack(image_.unpacked_offset + std::min<uint64_t>(count, image_.unpacked_size))
        .substr(image_.unpacked_offset, image_.unpacked_size);
  }

 private:
  Unpacker& unpacker_;
  const Image& image_;
};

Unpacker::Unpacker(const Bytes& file) : file_(&file), zstd_(ZSTD_createDCtx(), ZSTD_freeDCtx) {
  if (!zstd_) throw std::bad_alloc();
}

void Unpacker::turn_to(const Bytes& file) {
  file_ = &file;
  open_.reset();
}

std::vector<Kernel> Unpacker::kernels_of(const Image& image) {
  const Entry& entry = image.entry;
  if (image.kind == ImageKind::kSass && entry.compression == Compression::kNone) {
    // Its symbols are a small part of it, and the rest need not be read.
    return read_cubin_kernels(InnerBytes(
        *file_, entry.offset + entry.header_size + image.unpacked_offset, image.unpacked_size));
  }
  if (!open_ || open_->offset != entry.offset) open(entry);
  ImageStart start(*this, image);
  if (image.kind == ImageKind::kSass && image.unpacked_size > ZSTD_BLOCKSIZE_MAX) {
    if (auto kernels = read_leading_kernels(start)) return std::move(*kernels);
  }
  const std::string_view content = start.first(image.unpacked_size);
  return image.kind == ImageKind::kSass ? read_cubin_kernels(MemoryBytes(content))
                                        : read_ptx_kernels(content);
}

std::optional<Version> Unpacker::source_capability_of(const Image& sass) {
  if (!open_ || open_->offset != sass.entry.offset) open(sass.entry);
  ImageStart start(*this, sass);
  return read_source_capability(start);
}

void Unpacker::open(const Entry& entry) {
  open_.reset();
  const uint64_t size = entry.unpacked_size;
  if (size > limits::kUnpackedImageBytes || size / limits::kImageExpansion > entry.payload_size ||
      entry.compressed_size > std::min(entry.payload_size, limits::kUnpackedImageBytes)) {
    throw_damaged("its size is over the limit");
  }
  if (size == 0 && entry.compression != Compression::kNone) throw_damaged("it declares no size");
  if (room_ < size) {
    room_ = 0;
    unpacked_.reset(new char[std::bit_ceil(size)]);
    room_ = std::bit_ceil(size);
  }
  packed_.clear();
  packed_used_ = unpacked_size_ = 0;
  ZSTD_DCtx_reset(zstd_.get(), ZSTD_reset_session_only);
  open_ = entry;
}

void Unpacker::read_packed(uint64_t count) {
  const size_t before = packed_.size();
  if (std::min(count, open_->compressed_size) <= before) return;
  packed_.resize(std::min(count, open_->compressed_size));
  file_->read_into(open_->offset + open_->header_size + before, packed_.data() + before,
                   packed_.size() - before);
}

std::string_view Unpacker::unpack(uint64_t count) {
  const uint64_t size = open_->unpacked_size;
  if (std::min(count, size) > unpacked_size_) {
    count = std::max(count, unpacked_size_ + kLeastStep);
    if (count >= size || !unpack_start(count)) unpack_all();
  }
  return {unpacked_.get(), unpacked_size_};
}

bool Unpacker::unpack_start(size_t count) {
  if (open_->compression == Compression::kZstd) {
    ZSTD_outBuffer to{unpacked_.get(), count, unpacked_size_};
    do {
      read_packed(packed_used_ + kLeastStep);
      ZSTD_inBuffer from{packed_.data(), packed_.size(), packed_used_};
      const size_t wanted = ZSTD_decompressStream(zstd_.get(), &to, &from);
      if (ZSTD_isError(wanted) != 0) return false;
      packed_used_ = from.pos;
      if (wanted == 0) break;
    } while (to.pos < count && packed_used_ < open_->compressed_size);
    unpacked_size_ = to.pos;
  } else if (open_->compression == Compression::kLz4) {
    read_packed(open_->compressed_size);
    // It starts over each time, so its steps double.
    const auto wanted = static_cast<int>(std::min<uint64_t>(2 * count, open_->unpacked_size));
    const int got = LZ4_decompress_safe_partial(packed_.data(), unpacked_.get(),
                                                static_cast<int>(packed_.size()), wanted, wanted);
    unpacked_size_ = static_cast<size_t>(std::max(got, 0));
  } else {
    file_->read_into(open_->offset + open_->header_size + unpacked_size_,
                     unpacked_.get() + unpacked_size_, count - unpacked_size_);
    unpacked_size_ = count;
  }
  return unpacked_size_ >= count;
}

// From the start, which costs less than to go on, as a stream copies all that it unpacks.
void Unpacker::unpack_all() {
  const uint64_t size = open_->unpacked_size;
  uint64_t got = size;
  read_packed(open_->compressed_size);
  if (open_->compression == Compression::kZstd) {
    got = ZSTD_decompressDCtx(zstd_.get(), unpacked_.get(), size, packed_.data(), packed_.size());
  } else if (open_->compression == Compression::kLz4) {
    got = static_cast<uint64_t>(LZ4_decompress_safe(
        packed_.data(), unpacked_.get(), static_cast<int>(packed_.size()), static_cast<int>(size)));
  } else {
    file_->read_into(open_->offset + open_->header_size, unpacked_.get(), size);
  }
  if (got != size) {
    open_.reset();
    throw_damaged("it does not unpack to its declared size");
  }
  unpacked_size_ = size;
}

}  // namespace archload::host::audit
