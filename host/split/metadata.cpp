#include "split/metadata.hpp"

#include <fmt/core.h>

namespace archload::host::splitting {

Metadata::Metadata(std::string text) : description_(std::move(text)) {
  if (!description_.ends_with('\n')) description_ += '\n';
  size_t at = 0;
  while (at < description_.size()) {
    const std::string line = description_.substr(at, description_.find('\n', at) + 1 - at);
    const size_t colon = line.find(':');
    if ((line[0] == ' ' || line[0] == '\t') && !fields_.empty()) {
      fields_.back().lines += line;
    } else if (colon != std::string::npos) {
      fields_.push_back(
          {lowercase(line.substr(0, colon)), std::string(trim(line.substr(colon + 1))), line});
    } else {
      break;
    }
    at += line.size();
  }
  description_.erase(0, at);
}

std::string Metadata::value_of(std::string_view key) const {
  const auto found = std::ranges::find(fields_, key, &Field::key);
  return found == fields_.end() ? "" : found->value;
}

std::string Metadata::of_host(const Strings& required_packs, const Extras& extras) const {
  std::string text;
  Strings known_extras;
  for (const Field& field : fields_) {
    text += field.lines;
    if (field.key == "provides-extra") known_extras.push_back(field.value);
  }
  const auto requirement = [&](const std::string& pack) {
    return fmt::format("Requires-Dist: {}-{}=={}", name(), pack, version());
  };
  for (const std::string& pack : required_packs) text += requirement(pack) + "\n";
  for (const auto& [extra, packs] : extras) {
    if (!contains(known_extras, extra)) text += fmt::format("Provides-Extra: {}\n", extra);
    for (const std::string& pack : packs) {
      text += fmt::format("{}; extra == \"{}\"\n", requirement(pack), extra);
    }
  }
  return text + description_;
}

std::string Metadata::of_pack(const std::string& pack) const {
  constexpr std::string_view kShared[] = {"author",      "author-email",       "home-page",
                                          "license",     "license-expression", "license-file",
                                          "project-url", "requires-python"};
  const std::string format = value_of("metadata-version");
  std::string text = fmt::format(
      "Metadata-Version: {}\nName: {}-{}\nVersion: {}\nSummary: The code of {} for {} GPUs\n",
      format.empty() ? "2.1" : format, name(), pack, version(), name(), pack);
  for (const Field& field : fields_) {
    if (contains(kShared, field.key)) text += field.lines;
  }
  return text;
}

}  // namespace archload::host::splitting
