// Libraries around forged containers, and wheels around libraries.
#pragma once

#include <gtest/gtest.h>
#include <zip.h>

#include <map>
#include <string>

#include "fuzz/forged.hpp"
#include "support/libraries.hpp"

namespace archload::test {

// C source for a section that holds a file.
inline std::string section_source(const std::string& name, const std::string& file) {
  return R"(__asm__(".pushsection )" + name + R"(, \"a\"; .balign 8; .incbin \")" + file +
         R"(\"; .popsection");)";
}

// `sections` maps the names of further sections to what they hold.
inline std::string library_of(const std::string& path, const std::string& containers,
                              std::map<std::string, std::string> sections = {},
                              const std::string& more_source = "", const Arguments& flags = {}) {
  const TempDir scratch;
  sections[".nv_fatbin"] = containers;
  std::string source =
      "__attribute__((used, section(\".nvFatBinSegment\"))) static int wrapper[6] = {0x466243B1, "
      "1};";
  for (const auto& [name, content] : sections) {
    source += section_source(name, write_file(scratch / name, content));
  }
  return build_library(path, source + more_source, flags);
}

using ZipEntries = std::map<std::string, std::string>;

// `modes` gives some entries a Unix type and permissions.
inline std::string write_zip(const std::string& path, const ZipEntries& entries,
                             const std::map<std::string, uint32_t>& modes = {}) {
  zip_t* zip = zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
  for (const auto& [name, content] : entries) {
    const auto index = static_cast<zip_uint64_t>(zip_file_add(
        zip, name.c_str(), zip_source_buffer(zip, content.data(), content.size(), 0), 0));
    zip_set_file_compression(zip, index, ZIP_CM_DEFLATE, 1);
    if (modes.contains(name)) {
      zip_file_set_external_attributes(zip, index, 0, ZIP_OPSYS_UNIX, modes.at(name) << 16);
    }
  }
  EXPECT_EQ(zip_close(zip), 0);
  return path;
}

inline ZipEntries read_zip(const std::string& path) {
  ZipEntries entries;
  zip_t* zip = zip_open(path.c_str(), ZIP_RDONLY | ZIP_CHECKCONS, nullptr);
  zip_stat_t status;
  for (zip_uint64_t index = 0; zip != nullptr && zip_stat_index(zip, index, 0, &status) == 0;
       ++index) {
    std::string& content = entries[status.name] = std::string(status.size, '\0');
    zip_file_t* file = zip_fopen_index(zip, index, 0);
    EXPECT_EQ(zip_fread(file, content.data(), content.size()),
              static_cast<zip_int64_t>(status.size));
    zip_fclose(file);
  }
  zip_discard(zip);
  return entries;
}

}  // namespace archload::test
