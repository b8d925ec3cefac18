#include "slim/record.hpp"

#include <openssl/evp.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "rewrite/collage.hpp"

namespace archload::host::slim {
namespace {

void require_hashed(bool succeeded) {
  if (!succeeded) fail(ARCHLOAD_UNUSABLE, "OpenSSL cannot compute SHA-256.");
}

std::string unquoted(std::string_view field) {
  if (field.size() < 2 || !field.starts_with('"')) return std::string(field);
  return replace_all(field.substr(1, field.size() - 2), "\"\"", "\"");
}

// A path between quotes can hold line breaks.
size_t end_of_quotes(std::string_view text) {
  size_t at = 0;
  while (text.substr(at).starts_with('"')) {
    const size_t closing = text.find('"', at + 1);
    if (closing == std::string::npos) break;
    at = closing + 1;
  }
  return at;
}

std::string quoted_if_needed(const std::string& field) {
  if (field.find_first_of(",\"\r\n") == std::string::npos) return field;
  return '"' + replace_all(field, "\"", "\"\"") + '"';
}

}  // namespace

Digest::Digest() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  require_hashed(context_ && EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) == 1);
}

void Digest::add(std::string_view data) {
  require_hashed(EVP_DigestUpdate(context_.get(), data.data(), data.size()) == 1);
  size_ += data.size();
}

Hash Digest::finish() {
  Hash hash{.size = size_};
  require_hashed(EVP_DigestFinal_ex(context_.get(), hash.bytes.data(), nullptr) == 1);
  return hash;
}

std::string Hash::hex() const {
  std::string text;
  for (const unsigned char byte : bytes) text += fmt::format("{:02x}", byte);
  return text;
}

std::string Hash::in_record() const {
  unsigned char base64[2 * sizeof bytes];
  EVP_EncodeBlock(base64, bytes.data(), sizeof bytes);
  const std::string unpadded = replace_all(reinterpret_cast<const char*>(base64), "=", "");
  return fmt::format("sha256={},{}", replace_all(replace_all(unpadded, "+", "-"), "/", "_"), size);
}

Hash hash_of(const Bytes& bytes) {
  Digest digest;
  rewrite::copy_range(bytes, 0, bytes.size(), [&](std::string_view chunk) { digest.add(chunk); });
  return digest.finish();
}

std::vector<RecordRow> parse_record(std::string_view text) {
  std::vector<RecordRow> rows;
  while (!text.empty()) {
    const std::string line(text.substr(0, text.find_first_of("\r\n", end_of_quotes(text))));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.empty()) continue;
    // Only the path can hold a comma.
    const size_t last = line.rfind(',');
    const size_t first =
        last == std::string::npos || last == 0 ? std::string::npos : line.rfind(',', last - 1);
    if (first == std::string::npos) {
      rows.push_back({line, ""});
      continue;
    }
    rows.push_back({unquoted(std::string_view(line).substr(0, first)), line.substr(first + 1)});
  }
  return rows;
}

std::string record_text(const std::vector<RecordRow>& rows) {
  std::string text;
  for (const RecordRow& row : rows) {
    text += (row.digest.empty() ? row.path : quoted_if_needed(row.path) + "," + row.digest) + "\n";
  }
  return text;
}

}  // namespace archload::host::slim
