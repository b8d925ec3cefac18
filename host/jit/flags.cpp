#include "jit/flags.hpp"

#include <optional>

#include "os/files.hpp"

namespace archload::host {
namespace {

// nvcc's short options. Its long ones are known by their two dashes.
constexpr std::string_view kNvccOnly[] = {
    "-G",    "-Xcicc",     "-Xcudafe",  "-Xfatbin",      "-Xptxas",       "-allow-unsupported",
    "-arch", "-code",      "-diag-",    "-default-stre", "-expt-",        "-extended-lambda",
    "-fmad", "-ftz",       "-gencode",  "-lineinfo",     "-maxrregcount", "-prec-",
    "-rdc",  "-res-usage", "-restrict", "-src-in-ptx",   "-use_fast_math"};

constexpr std::string_view kCommon[] = {"-std=", "--std=", "-U", "-include"};

constexpr std::string_view kOptionsWithValue[] = {
    "-D", "-I", "-isystem", "-L", "-l", "-Xlinker", "-Xcompiler", "--compiler-options"};

template <class Prefixes>
bool starts_with_any(std::string_view flag, const Prefixes& prefixes) {
  return std::any_of(std::begin(prefixes), std::end(prefixes),
                     [&](std::string_view prefix) { return flag.starts_with(prefix); });
}

class Sorter {
 public:
  explicit Sorter(const BuildSettings& settings) : base_(settings.base) {
    for (const std::string& folder : settings.include_dirs) add_include_dir(folder);
    sort(settings.flags, flags_.host);
    sort(settings.cuda_flags, flags_.nvcc);
    for (const std::string& library : settings.libraries) add_library(library);
  }

  const Flags& flags() const { return flags_; }

 private:
  void sort(const Strings& words, Strings& unrecognised) {
    Strings* list = &unrecognised;
    for (next_ = words.begin(), end_ = words.end(); next_ != end_; ++next_) {
      if (take_option_with_value()) continue;
      const std::string& word = *next_;
      // A word without a dash is the value of the flag before it.
      const bool is_value = !word.starts_with('-') ||
                            (list == &flags_.nvcc && !list->empty() && awaits_flag(list->back()));
      if (!is_value) list = &list_for(word, unrecognised);
      list->push_back(word);
    }
  }

  static bool awaits_flag(const std::string& flag) {
    return flag.ends_with("-options") || (flag.starts_with("-X") && flag.find('=') == flag.npos);
  }

  Strings& list_for(const std::string& flag, Strings& unrecognised) {
    if (flag.starts_with("-Wl,")) return flags_.linker;
    if (starts_with_any(flag, kCommon)) return flags_.common;
    if (flag.starts_with("--") || starts_with_any(flag, kNvccOnly)) return flags_.nvcc;
    return unrecognised;
  }

  bool take_option_with_value() {
    if (*next_ == "-lineinfo") return false;
    for (const std::string_view option : kOptionsWithValue) {
      if (const std::optional<std::string> value = value_of(option)) {
        add_option(option, *value);
        return true;
      }
    }
    return false;
  }

  void add_option(std::string_view option, const std::string& value) {
    if (option == "-D") {
      flags_.definitions.push_back(value);
    } else if (option == "-I" || option == "-isystem") {
      add_include_dir(value);
    } else if (option == "-L") {
      append_unique(flags_.library_dirs, absolute(value));
    } else if (option == "-l") {
      flags_.library_names.push_back(value);
    } else if (option == "-Xlinker") {
      flags_.linker.push_back("-Wl," + value);
    } else {
      for (const std::string& flag : split_list(value, ", ")) flags_.host.push_back(flag);
    }
  }

  // "-Ivalue", "-I=value" or "-I value".
  std::optional<std::string> value_of(std::string_view option) {
    if (!next_->starts_with(option)) return std::nullopt;
    if (*next_ == option) return next_ + 1 == end_ ? std::nullopt : std::optional(*++next_);
    return next_->substr(option.size() + ((*next_)[option.size()] == '=' ? 1 : 0));
  }

  void add_include_dir(const std::string& folder) {
    append_unique(flags_.include_dirs, absolute(folder));
  }

  void add_library(const std::string& library) {
    const bool is_path = library.find('/') != std::string::npos || library.ends_with(".a") ||
                         library.find(".so") != std::string::npos;
    if (library.starts_with("-l")) {
      flags_.library_names.push_back(library.substr(2));
    } else if (is_path) {
      flags_.library_files.push_back(absolute(library));
    } else {
      flags_.library_names.push_back(library);
    }
  }

  std::string absolute(const std::string& path) const {
    return os::absolute_path(path.starts_with('/') ? path : os::join_path(base_, path));
  }

  const std::string base_;
  Flags flags_;
  Strings::const_iterator next_;
  Strings::const_iterator end_;
};

}  // namespace

bool is_host_fast_math(const std::string& flag) {
  return flag == "-ffast-math" || flag == "-Ofast" || flag == "-funsafe-math-optimizations";
}

bool Flags::ask_for_fast_math(bool with_nvcc) const {
  return std::any_of(host.begin(), host.end(), is_host_fast_math) ||
         (with_nvcc && (contains(nvcc, "--use_fast_math") || contains(nvcc, "-use_fast_math")));
}

Flags sort_flags(const BuildSettings& settings) { return Sorter(settings).flags(); }

bool is_plain(std::string_view text, std::string_view also_allowed) {
  return std::all_of(text.begin(), text.end(), [&](char c) {
    const bool is_word = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
    return is_word || contains(std::string_view("_-+=./@"), c) || contains(also_allowed, c);
  });
}

}  // namespace archload::host
