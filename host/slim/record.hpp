// RECORD, the list of a wheel's or an installed package's files with their hashes and sizes.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct evp_md_ctx_st;

namespace archload::host::slim {

class Digest {
 public:
  Digest();

  void add(std::string_view data);
  // A row's last two fields: "sha256=...,1234". Call it once.
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
  uint64_t size_ = 0;
};

std::string digest_of_file(const std::string& path);

struct RecordRow {
  std::string path;
  std::string digest;  // "," for a file that has none
};

// A line that is not a row is kept as a path with an empty digest.
std::vector<RecordRow> parse_record(std::string_view text);
std::string record_text(const std::vector<RecordRow>& rows);

}  // namespace archload::host::slim
