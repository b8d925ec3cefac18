// Device code and Windows libraries made byte by byte, so that tests need neither nvcc nor MinGW.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace archload::test {

template <class T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// A name that ends in "{}" is an empty kernel's. `padding` bytes that don't compress follow.
std::string cubin(const std::vector<std::string>& kernels, size_t padding = 0);
// Of one kernel, named k.
std::string cubin_of_code(uint32_t sm, const std::string& code);
std::string ptx(const std::vector<std::string>& kernels);

// `image` is "sass 90a", "ptx 80" or "lto 90", then perhaps " lz4" or " zstd".
std::string entry(const std::string& image, const std::string& payload);
// As `nvcc --concat` packs uncompressed entries into one.
std::string concatenated(const std::vector<std::string>& entries);
std::string container(const std::vector<std::string>& entries);

// With the header that CUDA 12 gives a cubin for "80" or "90a".
std::string cubin_for(const std::string& arch, const std::vector<std::string>& kernels = {"k"});
std::string ptx_for(const std::string& arch, const std::string& isa = "8.0");
std::string static_archive(const std::vector<std::string>& members);
// `type` is tar's: '0' for a file, '2' for a link to `content`, 'x' for records.
std::string tar_entry(const std::string& name, const std::string& content, char type = '0');
std::string zstd_frame(const std::string& content);

struct Dll {
  std::string containers{};
  std::string relocatable{};
  std::string resources{};
  std::vector<std::string> imports{};
  std::vector<std::string> exports{};
  std::string other_section{};  // the name of one more, such as ".hip_fat"
  bool is_signed = false;

  std::string bytes() const;
};

}  // namespace archload::test
