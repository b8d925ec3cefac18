// RECORD, the list of a wheel's or an installed package's files with their hashes and sizes.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "binary/bytes.hpp"

struct evp_md_ctx_st;

namespace archload::host::slim {

struct Hash {
  std::array<unsigned char, 32> bytes{};  // SHA-256
  uint64_t size = 0;

  std::string hex() const;
  // A row's last two fields: "sha256=...,1234".
  std::string in_record() const;
};

class Digest {
 public:
  Digest();

  void add(std::string_view data);
  // Call it once.
  Hash finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
  uint64_t size_ = 0;
};

Hash hash_of(const Bytes& bytes);

struct RecordRow {
  std::string path;
  std::string digest;  // "," for a file that has none
};

// A line that is not a row is kept as a path with an empty digest.
std::vector<RecordRow> parse_record(std::string_view text);
std::string record_text(const std::vector<RecordRow>& rows);

}  // namespace archload::host::slim
