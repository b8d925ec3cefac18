#include "jit/flags.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "jit/build_error.hpp"
#include "jit/flag_words.hpp"
#include "os/files.hpp"

namespace archload::host {
namespace {

// nvcc's short options. Its long ones are known by their two dashes.
constexpr std::string_view kNvccOnly[] = {"-G",
                                          "-Xcicc",
                                          "-Xcudafe",
                                          "-Xfatbin",
                                          "-Xptxas",
                                          "-allow-unsupported",
                                          "-arch",
                                          "-ccbin",
                                          "-code",
                                          "-diag-",
                                          "-default-stre",
                                          "-expt-",
                                          "-extended-lambda",
                                          "-fmad",
                                          "-ftz",
                                          "-gencode",
                                          "-lineinfo",
                                          "-maxrregcount",
                                          "-prec-",
                                          "-rdc",
                                          "-res-usage",
                                          "-restrict",
                                          "-src-in-ptx",
                                          "-use_fast_math"};

// The C++ compilers' long options.
constexpr std::string_view kHostOnly[] = {"--coverage", "--gcc-toolchain", "--param", "--sysroot",
                                          "--target="};

enum class Meaning {
  kDefine,
  kUndefine,
  kIncludeDir,
  kForcedInclude,
  kLibraryDir,
  kLibrary,
  kStandard,
  kForLinker,
  kForHost,
  kHostPath,
};

struct Option {
  std::string_view name;
  Meaning meaning;
};

// As nvcc, gcc and clang spell them.
constexpr Option kOptionsWithValue[] = {{"-D", Meaning::kDefine},
                                        {"--define-macro", Meaning::kDefine},
                                        {"-U", Meaning::kUndefine},
                                        {"--undefine-macro", Meaning::kUndefine},
                                        {"-I", Meaning::kIncludeDir},
                                        {"-isystem", Meaning::kIncludeDir},
                                        {"-iquote", Meaning::kHostPath},
                                        {"--include-path", Meaning::kIncludeDir},
                                        {"--include-directory", Meaning::kIncludeDir},
                                        {"--system-include", Meaning::kIncludeDir},
                                        {"-include", Meaning::kForcedInclude},
                                        {"--include", Meaning::kForcedInclude},
                                        {"--pre-include", Meaning::kForcedInclude},
                                        {"-L", Meaning::kLibraryDir},
                                        {"--library-path", Meaning::kLibraryDir},
                                        {"--library-directory", Meaning::kLibraryDir},
                                        {"-l", Meaning::kLibrary},
                                        {"--library", Meaning::kLibrary},
                                        {"-std", Meaning::kStandard},
                                        {"--std", Meaning::kStandard},
                                        {"-Wl,", Meaning::kForLinker},
                                        {"-Xlinker", Meaning::kForLinker},
                                        {"--linker-options", Meaning::kForLinker},
                                        {"-Xcompiler", Meaning::kForHost},
                                        {"--compiler-options", Meaning::kForHost},
                                        {"-idirafter", Meaning::kHostPath},
                                        {"-imacros", Meaning::kHostPath}};

template <class Prefixes>
bool starts_with_any(std::string_view flag, const Prefixes& prefixes) {
  return std::any_of(std::begin(prefixes), std::end(prefixes),
                     [&](std::string_view prefix) { return flag.starts_with(prefix); });
}

// "-Ivalue", "-I=value" or "-I value", for which `at` moves on to the value.
std::optional<std::string> value_of(std::string_view option, const Strings& words, size_t& at) {
  const std::string& word = words[at];
  if (!word.starts_with(option) || word == "-lineinfo") return std::nullopt;
  if (word == option) return at + 1 == words.size() ? std::nullopt : std::optional(words[++at]);
  if (word[option.size()] == '=') return word.substr(option.size() + 1);
  const bool can_attach = !option.starts_with("--") && option != "-std";
  return can_attach ? std::optional(word.substr(option.size())) : std::nullopt;
}

bool names_library(const std::string& word) { return word.starts_with("-l") && word.size() > 2; }

bool is_library_file(const std::string& word) {
  return word.ends_with(".a") || word.ends_with(".o") || word.find(".so") != std::string::npos;
}

class Sorter {
 public:
  explicit Sorter(const BuildSettings& settings) : base_(settings.base) {
    for (const std::string& folder : settings.include_dirs) {
      append_unique(flags_.include_dirs, absolute(folder));
    }
    sort(flag_words(settings.flags), flags_.host);
    sort(flag_words(settings.cuda_flags), flags_.nvcc);
    // Those that no linker option follows come after the files, which may need them.
    while (!flags_.linker.empty() && names_library(flags_.linker.back())) {
      flags_.library_names.insert(flags_.library_names.begin(), flags_.linker.back().substr(2));
      flags_.linker.pop_back();
    }
    for (const std::string& library : flag_words(settings.libraries)) add_library(library);
  }

  const Flags& flags() const { return flags_; }

 private:
  void sort(const Strings& words, Strings& unrecognised) {
    Strings* list = &unrecognised;
    for (size_t at = 0; at < words.size(); ++at) {
      const std::string& word = words[at];
      if (list == &flags_.nvcc && !list->empty() && awaits_flag(list->back())) {
        list->push_back(replace_all(word, " ", ","));
      } else if (const std::optional<Strings> files = response_files(words, at)) {
        for (const std::string& file : *files) {
          with_words_of(file, [&](const Strings& inner) { sort(inner, unrecognised); });
        }
      } else if (take_option_with_value(words, at)) {
        continue;
      } else if (word.starts_with('-')) {
        list = &list_for(word, unrecognised);
        list->push_back(word);
      } else if (is_library_file(word)) {
        flags_.linker.push_back(existing_file(word));
      } else {
        list->push_back(word);  // the value of the flag before it
      }
    }
  }

  static std::optional<Strings> response_files(const Strings& words, size_t& at) {
    if (words[at].starts_with('@')) return Strings{words[at].substr(1)};
    for (const char* option : {"--options-file", "-optf"}) {
      if (const auto value = value_of(option, words, at)) return split_list(*value, ",");
    }
    return std::nullopt;
  }

  // Read here, so that what they say counts as any other flag does.
  void with_words_of(const std::string& file, const std::function<void(const Strings&)>& use) {
    const std::string path = existing_path(file);
    if (contains(open_response_files_, os::real_path(path))) {
      throw BuildError("has flags in " + path + ", which names itself", "Take that name out.");
    }
    open_response_files_.push_back(os::real_path(path));
    use(words_in_response_file(path));
    open_response_files_.pop_back();
  }

  static bool awaits_flag(const std::string& flag) {
    return flag.ends_with("-options") || (flag.starts_with("-X") && flag.find('=') == flag.npos);
  }

  Strings& list_for(const std::string& flag, Strings& unrecognised) {
    if (is_for_host_ || starts_with_any(flag, kHostOnly)) return flags_.host;
    return flag.starts_with("--") || starts_with_any(flag, kNvccOnly) ? flags_.nvcc : unrecognised;
  }

  bool take_option_with_value(const Strings& words, size_t& at) {
    for (const Option& option : kOptionsWithValue) {
      if (const std::optional<std::string> value = value_of(option.name, words, at)) {
        add_option(option, *value);
        return true;
      }
    }
    return false;
  }

  void add_option(const Option& option, const std::string& value) {
    switch (option.meaning) {
      case Meaning::kDefine:
        flags_.macros[split(value, "=(")[0]] = value;
        return;
      case Meaning::kUndefine:
        flags_.macros[value] = std::nullopt;
        return;
      case Meaning::kIncludeDir:
        return append_unique(flags_.include_dirs, absolute(value));
      case Meaning::kForcedInclude:
        return flags_.forced_includes.push_back(existing_file(value));
      case Meaning::kLibraryDir:
        return append_unique(flags_.library_dirs, absolute(value));
      case Meaning::kLibrary:
        return flags_.linker.push_back("-l" + value);
      case Meaning::kStandard:
        flags_.standard = {"-std=" + value};
        return;
      case Meaning::kForLinker:
        return add_for_linker(split(value, ","));
      case Meaning::kForHost:
        return add_for_host(split_list(value, ", "));
      case Meaning::kHostPath:
        return flags_.host.push_back(std::string(option.name) + existing_path(value));
    }
  }

  void add_for_host(const Strings& words) {
    const bool before = std::exchange(is_for_host_, true);
    sort(words, flags_.host);
    is_for_host_ = before;
  }

  // A word at a time, as the project's path may hold a comma.
  void add_for_linker(const Strings& words) {
    for (const std::string& word : words) {
      if (word.starts_with('@')) {
        with_words_of(word.substr(1), [&](const Strings& inner) { add_for_linker(inner); });
        continue;
      }
      if (names_library(word)) {
        flags_.linker.push_back(word);
        continue;
      }
      const size_t value = word.starts_with('-') ? word.find('=') + 1 : 0;
      const bool is_name = !flags_.linker.empty() && flags_.linker.back().ends_with("-soname");
      flags_.linker.insert(
          flags_.linker.end(),
          {"-Xlinker", is_name ? word : word.substr(0, value) + existing_file(word.substr(value))});
    }
  }

  void add_library(const std::string& library) {
    if (library.starts_with("-L")) {
      append_unique(flags_.library_dirs, absolute(library.substr(2)));
    } else if (library.starts_with("-l")) {
      flags_.library_names.push_back(library.substr(2));
    } else if (!library.starts_with(':') && (contains(library, '/') || is_library_file(library))) {
      flags_.library_files.push_back(absolute(library));
    } else {
      flags_.library_names.push_back(library);
    }
  }

  std::string absolute(const std::string& path) const {
    return os::absolute_path(path.starts_with('/') ? path : os::join_path(base_, path));
  }

  // Beside the build file, else in the working directory, else as it was written.
  std::string existing_path(const std::string& word) const {
    if (os::identify(absolute(word))) return absolute(word);
    return os::identify(word) ? os::absolute_path(word) : word;
  }

  std::string existing_file(const std::string& word) const {
    const std::string path = existing_path(word);
    return os::is_file(path) ? path : word;
  }

  const std::string base_;
  Flags flags_;
  Strings open_response_files_;
  bool is_for_host_ = false;  // within the value of -Xcompiler
};

}  // namespace

bool is_host_fast_math(const std::string& flag) {
  return flag == "-ffast-math" || flag == "-Ofast" || flag == "-funsafe-math-optimizations";
}

bool Flags::ask_for_fast_math(bool with_nvcc) const {
  return std::any_of(host.begin(), host.end(), is_host_fast_math) ||
         (with_nvcc && (contains(nvcc, "--use_fast_math") || contains(nvcc, "-use_fast_math")));
}

bool Flags::are_for_debugging() const {
  const auto level = std::find_if(host.rbegin(), host.rend(),
                                  [](const std::string& flag) { return flag.starts_with("-O"); });
  return (level != host.rend() && (*level == "-O0" || *level == "-Og")) || contains(nvcc, "-G") ||
         contains(nvcc, "--device-debug");
}

Flags sort_flags(const BuildSettings& settings) { return Sorter(settings).flags(); }

}  // namespace archload::host
