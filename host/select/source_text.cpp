#include "select/source_text.hpp"

#include "os/files.hpp"
#include "select/file_names.hpp"

namespace archload::host {
namespace {

constexpr uint64_t kLargestSource = 16 << 20;

// An argument ends at a bracket too, which cuts a schema down to its op's name.
void add_arguments(std::string_view code, std::string_view macro, bool second, Strings& names) {
  for (size_t at = code.find(macro); at != code.npos; at = code.find(macro, at + 1)) {
    size_t before = code.find_first_not_of(" \t", at + macro.size());
    if (before == code.npos || code[before] != '(') continue;
    if (second) before = code.find(',', before);
    if (before == code.npos) continue;
    const size_t length = code.find_first_of(",()", before + 1) - before - 1;
    const Strings words = split_list(code.substr(before + 1, length), "\"");
    if (words.size() == 1) append_unique(names, words[0]);
  }
}

// The macro for C takes a variable's name first.
Strings names_given_to(std::string_view cxx_macro, std::string_view c_macro,
                       const std::string& candidate) {
  Strings names;
  for (const std::string& file : files_of_source(candidate)) {
    const std::string code = os::read_file_or_nothing(file, kLargestSource);
    add_arguments(code, cxx_macro, false, names);
    add_arguments(code, c_macro, true, names);
  }
  return names;
}

}  // namespace

Strings files_of_source(const std::string& candidate) {
  return os::is_folder(candidate) ? source_files_under(candidate) : Strings{candidate};
}

Strings plugins_in_source(const std::string& candidate) {
  return names_given_to("ARCHLOAD_PLUGIN", "ARCHLOAD_DECLARE_MANIFEST", candidate);
}

Strings ops_in_source(const std::string& candidate) {
  return names_given_to("ARCHLOAD_OP", "ARCHLOAD_DECLARE_OP", candidate);
}

Strings gpu_only_ops_in_source(const std::string& candidate) {
  return names_given_to("ARCHLOAD_GPU_ONLY", "ARCHLOAD_DECLARE_GPU_ONLY", candidate);
}

}  // namespace archload::host
