#include "jit/cache_entry.hpp"

#include "jit/digest.hpp"
#include "os/files.hpp"
#include "os/process.hpp"

namespace archload::host {
namespace {

constexpr uint64_t kLargestRecord = 16 << 20;
constexpr size_t kHeadingLines = 4;
constexpr const char* kWorkSuffix = ".work-";

bool is_digest(const std::string& text) {
  return text.size() == kDigestLength &&
         text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

}  // namespace

std::string Record::text() const {
  Strings lines{library_digest, compilers_digest, printable(source), printable(compiler)};
  for (const Input& input : inputs) {
    lines.push_back(
        join({input.digest, input.is_program ? "program" : "file", input.stamp, input.file}, "\t"));
  }
  return join(lines, "\n");
}

std::optional<Record> read_record(const std::string& stem) try {
  const std::string text = os::read_file(stem + kRecordSuffix, kLargestRecord);
  const Strings lines = split(text, "\n");
  if (!stem.ends_with(digest_of(text)) || lines.size() < kHeadingLines) return std::nullopt;
  Record record{lines[0], lines[1], lines[2], lines[3], {}};
  for (size_t index = kHeadingLines; index < lines.size(); ++index) {
    const Strings fields = split(lines[index], "\t");
    if (fields.size() < 4) return std::nullopt;
    const std::string file = join({fields.begin() + 3, fields.end()}, "\t");
    record.inputs.push_back({fields[0], file, fields[1] == "program", fields[2]});
  }
  return record;
} catch (const os::UnreadableFile&) {
  return std::nullopt;
}

std::string work_prefix(const std::string& build_prefix) {
  return build_prefix + kWorkSuffix + os::process_tag() + "-";
}

std::optional<CacheName> parse_cache_name(const std::string& name) {
  const Strings parts = split(name, ".");
  if (parts.size() < 4 || !is_digest(parts[2])) return std::nullopt;
  CacheName parsed{parts[0], parts[1], join({parts[0], parts[1], parts[2]}, "."), ""};
  const std::string suffix = "." + parts.back();
  if (suffix.starts_with(kWorkSuffix)) parsed.owner = split(suffix, "-")[1];
  if (parts.size() == 4 && (suffix == kLockSuffix || suffix.starts_with(kWorkSuffix)))
    return parsed;
  if (parts.size() != 5 || !is_digest(parts[3])) return std::nullopt;
  if (suffix != kLibrarySuffix && suffix != kRecordSuffix) return std::nullopt;
  parsed.stem = parsed.build + "." + parts[3];
  return parsed;
}

}  // namespace archload::host
