#include "jit/unlisted_inputs.hpp"

#include <algorithm>

#include "os/files.hpp"
#include "os/linux/writing.hpp"
#include "os/process.hpp"

namespace archload::host {
namespace {

constexpr uint64_t kLargestScript = 256 << 10;

// Each "name" and <name> of a line.
Strings enclosed_names(std::string_view line) {
  Strings names;
  for (size_t at = 0; (at = line.find_first_of("\"<", at)) != std::string_view::npos; ++at) {
    const char closer = line[at] == '<' ? '>' : '"';
    const size_t end = line.find_first_of(closer == '>' ? "> <()" : "\"", at + 1);
    if (end == std::string_view::npos || line[end] != closer) continue;
    if (end > at + 1) names.emplace_back(line.substr(at + 1, end - at - 1));
    at = end;
  }
  return names;
}

bool is_spelt_as_header(const std::string& name) {
  return os::matches_any(Strings{"*.h", "*.hh", "*.hpp", "*.hxx", "*.cuh", "*.inc", "*.inl"}, name);
}

void add_named_files(const std::string& text, Strings& files) {
  bool follows_option = false;
  for (const std::string& word : split_list(text, " \t\r\n=,\"'")) {
    const bool is_response = follows_option || word.starts_with('@');
    follows_option = word == "--options-file" || word == "-optf";
    const std::string file = word.substr(word.starts_with('@') ? 1 : 0);
    if (contains(files, file) || !os::is_file(file)) continue;
    files.push_back(file);
    if (is_response) add_named_files(os::read_file_or_nothing(file, kLargestScript), files);
  }
}

// A word can be a path, a variable that holds one, a program beside the script, or one on PATH.
Strings programs_meant_by(std::string word, const std::string& script) {
  if (word.starts_with('$')) {
    const size_t slash = std::min(word.find('/'), word.size());
    word = os::environment(word.substr(1, slash - 1).c_str()) + word.substr(slash);
  }
  Strings paths{os::join_path(os::parent_path(script), word.substr(word.starts_with('/') ? 1 : 0))};
  if (word.starts_with('/')) paths.push_back(word);
  if (os::matches_any(Strings{"*++*", "*gcc*", "*clang*", "*nvcc*"}, word) &&
      !contains(word, '/')) {
    for (const std::string& path : os::find_programs(word)) paths.push_back(path);
  }
  std::erase_if(paths, [](const std::string& path) { return !os::is_program(path); });
  return paths;
}

void add_programs_behind(const std::string& program, Strings& programs) {
  const std::string script = os::read_file_or_nothing(program, kLargestScript);
  if (!script.starts_with("#!")) return;
  // Without its braces, "${CC}/x" is "$CC/x".
  const std::string text = replace_all(replace_all(script, "${", "$"), "}/", "/");
  for (const std::string& word : split_list(text, " \t\r\n=;&|()[]{},`\"'")) {
    for (const std::string& path : programs_meant_by(word, program)) {
      const std::string real = os::real_path(path);
      if (contains(programs, real)) continue;
      programs.push_back(real);
      add_programs_behind(path, programs);
    }
  }
}

}  // namespace

Strings headers_asked_about(std::string_view code) {
  Strings names;
  for (size_t at = 0; (at = code.find('#', at)) != std::string_view::npos;) {
    size_t end = at;
    do {
      end = std::min(code.find('\n', end + 1), code.size());
    } while (end < code.size() && trim(code.substr(at, end - at)).ends_with('\\'));
    const std::string_view line = trim(code.substr(at + 1, end - at - 1));
    const bool asks = line.starts_with("if") || line.starts_with("elif") ||
                      line.find("__has_include") != std::string_view::npos;
    if (asks || line.starts_with("define")) {
      for (const std::string& name : enclosed_names(line)) {
        if (asks || is_spelt_as_header(name)) names.push_back(name);
      }
    }
    at = end;
  }
  return names;
}

bool may_embed_files(std::string_view code) {
  return code.find(".incbin") != std::string_view::npos ||
         code.find(".include \\\"") != std::string_view::npos;
}

Strings files_named_in(const Strings& options) {
  Strings files;
  for (const std::string& option : options) {
    // Whole, as a path may hold spaces.
    const std::string value = option.substr(option.find('=') + 1);
    if (os::is_file(value)) append_unique(files, value);
  }
  add_named_files(join(options, " "), files);
  return files;
}

Strings programs_behind(const std::string& program) {
  Strings programs;
  add_programs_behind(program, programs);
  return programs;
}

}  // namespace archload::host
