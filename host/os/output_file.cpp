#include "os/output_file.hpp"

namespace archload::host::os {

void OutputFile::append(std::string_view data) {
  constexpr uint64_t kBlockSize = 4096;
  static constexpr char kZeros[kBlockSize] = {};
  size_t unwritten = 0;
  for (size_t at = 0; at < data.size();) {
    const std::string_view block = data.substr(at, kBlockSize - (size_ + at) % kBlockSize);
    if (block == std::string_view(kZeros, block.size())) {
      write_at(size_ + unwritten, data.substr(unwritten, at - unwritten));
      unwritten = at + block.size();
    }
    at += block.size();
  }
  write_at(size_ + unwritten, data.substr(unwritten));
  size_ += data.size();
}

}  // namespace archload::host::os
