#include "images/tar.hpp"

#include <zstd.h>

#include <charconv>
#include <new>

#include "base/text.hpp"
#include "binary/limits.hpp"

namespace archload::host {
namespace {

constexpr size_t kBlock = 512;
constexpr uint64_t kPiece = 1 << 20;

std::string up_to_zero(std::string_view field) {
  return std::string(field.substr(0, field.find('\0')));
}

uint64_t number_in(std::string_view field, int base) {
  const std::string digits(trim(up_to_zero(field)));
  uint64_t number = 0;
  const char* const end = digits.data() + digits.size();
  const std::from_chars_result result = std::from_chars(digits.data(), end, number, base);
  if (result.ec != std::errc() || result.ptr != end) throw_damaged("a tar header makes no sense");
  return number;
}

// Each record is "LENGTH KEY=VALUE\n".
void read_pax_records(std::string_view records, TarEntry& entry) {
  while (!records.empty()) {
    const size_t space = records.find(' ');
    const uint64_t length = number_in(records.substr(0, space), 10);
    if (length > records.size() || space >= length || length - space < 2) {
      throw_damaged("a tar header makes no sense");
    }
    const std::string_view record = records.substr(space + 1, length - space - 2);
    const std::string_view value = record.substr(record.find('=') + 1);
    if (record.starts_with("path=")) entry.name = value;
    if (record.starts_with("linkpath=")) entry.target = value;
    if (record.starts_with("size=")) entry.size = number_in(value, 10);
    records.remove_prefix(length);
  }
}

// What earlier records gave stays.
void read_tar_header(std::string_view header, TarEntry& entry) {
  const bool is_posix = header.substr(257, 6) == std::string_view("ustar\0", 6);
  const std::string folder = is_posix ? up_to_zero(header.substr(345, 155)) : "";
  if (entry.name.empty()) {
    entry.name = (folder.empty() ? "" : folder + "/") + up_to_zero(header.substr(0, 100));
  }
  if (entry.target.empty()) entry.target = up_to_zero(header.substr(157, 100));
  const char type = header[156];
  if (type == '0' || type == '\0') entry.type = TarEntry::Type::kFile;
  if (type == '1') entry.type = TarEntry::Type::kHardLink;
  if (type == '2') entry.type = TarEntry::Type::kSymbolicLink;
  if (type == 'S') throw_damaged("it has a sparse entry, which conda does not write");
}

}  // namespace

ZstdTarReader::ZstdTarReader(const Bytes& packed, uint64_t most_bytes)
    : packed_(packed), most_bytes_(most_bytes), zstd_(ZSTD_createDCtx(), ZSTD_freeDCtx) {
  if (!zstd_) throw std::bad_alloc();
}

std::optional<TarEntry> ZstdTarReader::next() {
  TarEntry entry;
  while (true) {
    skip_rest();
    const std::string header = unpack(kBlock);
    if (is_all_zeros(header)) return std::nullopt;
    const char type = header[156];
    const bool describes_next = type == 'x' || type == 'L' || type == 'K';
    left_ = !describes_next && entry.size != 0 ? entry.size : number_in(header.substr(124, 12), 8);
    if (left_ > most_bytes_ - unpacked_) {
      throw_damaged("it unpacks to more than the limit of " + human_bytes(most_bytes_));
    }
    if (!describes_next) {
      read_tar_header(header, entry);
      entry.size = left_;
      return entry;
    }
    if (left_ > limits::kStringBytes) throw_damaged("a name in it is too long");
    const std::string text = read(left_);
    if (type == 'x') read_pax_records(text, entry);
    if (type == 'L') entry.name = up_to_zero(text);
    if (type == 'K') entry.target = up_to_zero(text);
  }
}

std::string ZstdTarReader::read(uint64_t count) {
  std::string piece = unpack(std::min({count, left_, kPiece}));
  left_ -= piece.size();
  return piece;
}

void ZstdTarReader::skip_rest() {
  while (left_ != 0) read(left_);
  unpack((kBlock - unpacked_ % kBlock) % kBlock);
}

std::string ZstdTarReader::unpack(size_t count) {
  if (count > most_bytes_ - unpacked_) {
    throw_damaged("it unpacks to more than the limit of " + human_bytes(most_bytes_));
  }
  std::string piece(count, '\0');
  ZSTD_outBuffer to{piece.data(), count, 0};
  while (to.pos < count) {
    if (input_used_ == input_.size()) {
      input_ = packed_.read_text(packed_read_, std::min(kPiece, packed_.size() - packed_read_));
      packed_read_ += input_.size();
      input_used_ = 0;
    }
    const size_t before = to.pos;
    ZSTD_inBuffer from{input_.data(), input_.size(), input_used_};
    if (ZSTD_isError(ZSTD_decompressStream(zstd_.get(), &to, &from)) != 0) {
      throw_damaged("it does not decompress");
    }
    if (input_.empty() && to.pos == before) throw_damaged("it is cut short");
    input_used_ = from.pos;
  }
  unpacked_ += count;
  return piece;
}

}  // namespace archload::host
