#include "audit/zip_archive.hpp"

#include <zip.h>

#include "audit/limits.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "binary/bytes.hpp"
#include "os/files.hpp"

namespace archload::host::audit {
namespace {

std::string describe_open_error(int code) {
  if (code == ZIP_ER_NOZIP) return "it is not a zip archive, or its download was cut short";
#ifdef ZIP_ER_TRUNCATED_ZIP  // from libzip 1.11
  if (code == ZIP_ER_TRUNCATED_ZIP) return "it is a zip archive whose download was cut short";
#endif
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string words = zip_error_strerror(&error);
  zip_error_fini(&error);
  return "it is a damaged zip archive: " + words;
}

bool is_link(zip* archive, uint64_t index) {
  constexpr uint32_t kUnixLinkType = 0xA;
  uint8_t system = 0;
  uint32_t attributes = 0;
  zip_file_get_external_attributes(archive, index, 0, &system, &attributes);
  return system == ZIP_OPSYS_UNIX && attributes >> 28 == kUnixLinkType;
}

// libzip reads a name with a control character as code page 437, in which that is a picture.
std::string name_of(zip* archive, const zip_stat_t& status) {
  const std::string raw = zip_get_name(archive, status.index, ZIP_FL_ENC_RAW);
  return std::ranges::all_of(raw, [](unsigned char c) { return c < 0x80; }) ? raw : status.name;
}

// Zeros become holes, and a slimmed library can be little else.
uint64_t bytes_on_disk(std::string_view data) {
  constexpr size_t kBlock = 4096;
  uint64_t bytes = 0;
  for (size_t at = 0; at < data.size(); at += kBlock) {
    if (!is_all_zeros(data.substr(at, kBlock))) bytes += data.substr(at, kBlock).size();
  }
  return bytes;
}

}  // namespace

ZipArchive::ZipArchive(std::string path, const char* doing)
    : path_(std::move(path)), doing_(doing), archive_(nullptr, zip_discard) {
  try {
    size_ = os::InputFile(path_).size();  // libzip would wait for ever on a FIFO
  } catch (const os::UnreadableFile& error) {
    refuse(fmt::format("it {}", error.what()));
  }
  if (size_ == 0) refuse("it is empty");
  int code = 0;
  archive_.reset(zip_open(path_.c_str(), ZIP_RDONLY, &code));
  if (!archive_) refuse(describe_open_error(code));

  const auto count = static_cast<uint64_t>(zip_get_num_entries(archive_.get(), 0));
  if (count > limits::kEntries) {
    refuse(fmt::format("it holds more entries than the limit of {}", limits::kEntries));
  }
  for (uint64_t index = 0; index < count; ++index) {
    zip_stat_t status;
    if (zip_stat_index(archive_.get(), index, 0, &status) != 0) {
      refuse(fmt::format("it is a damaged zip archive: {}", zip_strerror(archive_.get())));
    }
    entries_.push_back({index, name_of(archive_.get(), status), status.size, status.comp_size,
                        is_link(archive_.get(), index)});
  }
}

void ZipArchive::read(const ZipEntry& entry,
                      const std::function<void(std::string_view)>& take) const {
  const auto unreadable = [&](const char* why) {
    refuse(fmt::format("{} cannot be unpacked: {}", in_quotes(entry.name), why));
  };
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(
      zip_fopen_index(archive_.get(), entry.index, 0), zip_fclose);
  if (!file) unreadable(zip_strerror(archive_.get()));
  std::string chunk(std::min<uint64_t>(entry.size + 1, 1 << 20), '\0');
  uint64_t left = entry.size;
  while (const zip_int64_t got = zip_fread(file.get(), chunk.data(), chunk.size())) {
    if (got < 0) unreadable(zip_file_strerror(file.get()));
    const auto count = static_cast<uint64_t>(got);
    if (count > left) unreadable("it is larger than the archive declares");
    left -= count;
    unpacked_ += bytes_on_disk({chunk.data(), count});
    if (unpacked_ > std::max(limits::kBytesFreeToExpand, size_ * limits::kExpansion)) {
      refuse(
          fmt::format("it unpacks to over the limit of {} times its own size", limits::kExpansion));
    }
    take({chunk.data(), count});
  }
  if (left != 0) unreadable("it is smaller than the archive declares");
}

std::string ZipArchive::start_of(const ZipEntry& entry, size_t count) const {
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(
      zip_fopen_index(archive_.get(), entry.index, 0), zip_fclose);
  std::string start(count, '\0');
  const zip_int64_t got = file ? zip_fread(file.get(), start.data(), count) : -1;
  if (got < 0) {
    refuse(fmt::format("{} cannot be unpacked: {}", in_quotes(entry.name),
                       file ? zip_file_strerror(file.get()) : zip_strerror(archive_.get())));
  }
  return start.substr(0, static_cast<size_t>(got));
}

void ZipArchive::refuse(const std::string& why) const {
  fail(ARCHLOAD_UNUSABLE, "{} cannot be {}: {}.", printable(path_), doing_, why);
}

}  // namespace archload::host::audit
