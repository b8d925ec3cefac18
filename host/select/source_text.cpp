#include "select/source_text.hpp"

#include "os/files.hpp"
#include "select/file_names.hpp"

namespace archload::host {
namespace {

constexpr uint64_t kLargestSource = 16 << 20;

std::string text_of_source(const std::string& file) try {
  return os::read_file(file, kLargestSource);
} catch (const os::UnreadableFile&) {
  return "";
}

}  // namespace

Strings files_of_source(const std::string& candidate) {
  return os::is_folder(candidate) ? source_files_under(candidate) : Strings{candidate};
}

Strings names_given_to(std::string_view macro, const std::string& candidate) {
  Strings names;
  for (const std::string& file : files_of_source(candidate)) {
    const std::string code = text_of_source(file);
    for (size_t at = code.find(macro); at != std::string::npos; at = code.find(macro, at + 1)) {
      const size_t open = code.find_first_not_of(" \t", at + macro.size());
      if (open == std::string::npos || code[open] != '(') continue;
      const size_t length = code.find_first_of(",()", open + 1) - open - 1;
      const Strings words = split_list(std::string_view(code).substr(open + 1, length), "\"");
      if (words.size() == 1) append_unique(names, words[0]);
    }
  }
  return names;
}

}  // namespace archload::host
