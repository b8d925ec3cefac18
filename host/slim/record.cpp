#include "slim/record.hpp"

#include <openssl/evp.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "slim/rewrite.hpp"

namespace archload::host::slim {
namespace {

void require_hashed(bool succeeded) {
  if (!succeeded) fail(ARCHLOAD_UNUSABLE, "OpenSSL cannot compute SHA-256.");
}

std::string unquoted(std::string_view field) {
  if (field.size() < 2 || !field.starts_with('"')) return std::string(field);
  return replace_all(field.substr(1, field.size() - 2), "\"\"", "\"");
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

std::string Digest::finish() {
  unsigned char hash[EVP_MAX_MD_SIZE];
  unsigned length = 0;
  require_hashed(EVP_DigestFinal_ex(context_.get(), hash, &length) == 1);
  unsigned char base64[2 * EVP_MAX_MD_SIZE];
  EVP_EncodeBlock(base64, hash, static_cast<int>(length));
  const std::string unpadded = replace_all(reinterpret_cast<const char*>(base64), "=", "");
  return fmt::format("sha256={},{}", replace_all(replace_all(unpadded, "+", "-"), "/", "_"), size_);
}

std::string digest_of_file(const std::string& path) {
  const FileBytes bytes(path);
  Digest digest;
  copy_range(bytes, 0, bytes.size(), [&](std::string_view chunk) { digest.add(chunk); });
  return digest.finish();
}

std::vector<RecordRow> parse_record(std::string_view text) {
  std::vector<RecordRow> rows;
  for (const std::string& line : split(text, "\r\n")) {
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
