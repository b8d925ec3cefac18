#include "jit/compiler_output.hpp"

#include <algorithm>

#include "os/files.hpp"

namespace archload::host {
namespace {

constexpr size_t kLongestError = 400;

constexpr std::string_view kErrorMarks[] = {
    " error", " fatal", " cannot find", " undefined", " multiple definition", ": not found"};

// The words of gcc, clang, nvcc and the shell for a killed step, then the C library's for errors.
constexpr std::string_view kPassingMarks[] = {"signal terminated program",
                                              "died due to signal",
                                              "failed due to signal",
                                              "terminated with signal",
                                              "out of memory",
                                              "virtual memory exhausted",
                                              "Memory allocation failure",
                                              "error writing to",
                                              "error closing",
                                              "error while writing",
                                              "can't write",
                                              "Cannot allocate memory",
                                              "File too large",
                                              "Input/output error",
                                              "Interrupted system call",
                                              "Read-only file system",
                                              "Resource temporarily unavailable",
                                              "Stale file handle",
                                              "Too many open files"};
constexpr std::string_view kShellObituaries[] = {"Killed", "Terminated", "Hangup"};

struct Fault {
  std::string_view mark;
  const char* cause;
};

constexpr const char* kMixedReleases =
    "has parts from different releases, as when pip pairs nvidia-cuda-nvcc with a newer "
    "nvidia-nvvm";
constexpr const char* kNoNvvm = "lacks NVVM, the compiler's back end";
constexpr Fault kToolkitFaults[] = {
    {"Unsupported .version", kMixedReleases},
    {"CUDA compiler and CUDA toolkit headers are incompatible", kMixedReleases},
    {"cicc: not found", kNoNvvm},
    {"cicc: No such file", kNoNvvm},
    {"cicc: command not found", kNoNvvm},
    {"libdevice library", kNoNvvm},
    {"-lcudart_static", "lacks the CUDA runtime's library"}};

// The starts of headers' names.
constexpr const char* kNoCccl = "lacks the CCCL headers";
constexpr const char* kNoRuntime = "lacks the CUDA runtime's headers";
constexpr Fault kToolkitHeaders[] = {
    {"nv/target", kNoCccl},        {"cub/", kNoCccl},
    {"thrust/", kNoCccl},          {"cuda/std/", kNoCccl},
    {"cuda/atomic:", kNoCccl},     {"cuda/barrier:", kNoCccl},
    {"cuda/pipeline:", kNoCccl},   {"crt/", "lacks the compiler's own headers (crt)"},
    {"cuda_runtime.h", kNoRuntime}};

constexpr std::string_view kHostCompilerMarks[] = {
    "unsupported GNU version",          "unsupported clang version", "unsupported Clang version",
    "preprocess host compiler propert", "Host compiler targets",     "'cc1plus'"};

bool mentions(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

template <class Marks>
bool mentions_any(std::string_view text, const Marks& marks) {
  return std::ranges::any_of(marks, [&](std::string_view mark) { return mentions(text, mark); });
}

// Compilers indent the source lines that they quote.
bool quotes_source(const std::string& line) { return line.starts_with(' '); }

}  // namespace

std::string nvcc_setting(const std::string& output, const std::string& name) {
  const std::string mark = "#$ " + name + "=";
  const size_t at = output.rfind(mark);
  return at == std::string::npos ? "" : split(output.substr(at + mark.size()), "\n")[0];
}

std::string first_error(const Strings& lines) {
  for (const std::string& line : lines) {
    for (const std::string_view mark : kErrorMarks) {
      const size_t at = line.find(mark);
      if (at != std::string::npos && line.find("warning") > at && !quotes_source(line)) {
        return line.substr(0, kLongestError);
      }
    }
  }
  return lines.empty() ? "" : lines[0].substr(0, kLongestError);
}

std::string passing_cause(const Strings& lines) {
  for (const std::string& line : lines) {
    if (quotes_source(line) || mentions(line, "warning")) continue;
    if (mentions_any(line, kPassingMarks) || contains(kShellObituaries, line)) {
      return line.substr(0, kLongestError);
    }
  }
  return "";
}

std::string toolkit_fault(const std::string& error) {
  for (const auto& [mark, cause] : kToolkitFaults) {
    if (mentions(error, mark)) return cause;
  }
  if (!mentions(error, "No such file") && !mentions(error, "file not found")) return "";
  // gcc's form, then clang's.
  for (const std::string before : {"fatal error: ", "fatal error: '"}) {
    for (const auto& [header, cause] : kToolkitHeaders) {
      if (mentions(error, before + std::string(header))) return cause;
    }
  }
  return "";
}

bool blames_host_compiler(const std::string& error) {
  return mentions_any(error, kHostCompilerMarks);
}

CompilerAccount parse_compiler_account(const std::string& output) {
  CompilerAccount account;
  bool in_folders = false;
  for (const std::string& line : split_list(output, "\n")) {
    const Strings quoted = split(line, "\"");
    if (line.ends_with("search starts here:") || line == "End of search list.") {
      in_folders = line.starts_with('#');
    } else if (in_folders) {
      account.include_folders.push_back(line);
    } else if (line.starts_with("ignoring nonexistent directory") && quoted.size() == 3) {
      account.include_folders.push_back(quoted[1]);
    } else if (line.starts_with("COLLECT_GCC=/")) {
      account.programs.push_back(line.substr(line.find('/')));
    } else if (line.starts_with('/') && line.find("/cc1plus ") != std::string::npos) {
      account.programs.push_back(line.substr(0, line.find("/cc1plus ")) + "/cc1plus");
    } else if (quoted.size() > 2 && quoted[2].starts_with(" -cc1 ")) {
      account.programs.push_back(quoted[1]);
      account.is_clang = true;
    }
  }
  return account;
}

Strings parse_make_rule(std::string_view rule, bool from_nvcc) {
  const std::string_view escaped = from_nvcc ? " " : " #\t";
  Strings words(1);
  for (size_t at = rule.find(':') + 1; at < rule.size(); ++at) {
    const char c = rule[at];
    const char next = at + 1 < rule.size() ? rule[at + 1] : '\n';
    if ((c == '\\' && contains(escaped, next)) || (c == '$' && next == '$' && !from_nvcc)) {
      words.back() += rule[++at];
    } else if (c == ' ' || c == '\n' || (c == '\\' && next == '\n')) {
      words.emplace_back();
    } else {
      words.back() += c;
    }
  }
  std::erase(words, "");
  return words;
}

Strings files_in_link_trace(const std::string& line) {
  if (os::is_file(line)) return {line};
  // GNU ld's "(archive)member", and the "archive(member)" of gold and lld. A thin archive's member
  // is a file of its own. Older linkers also write "-lname (path)".
  for (size_t at = 0; (at = line.find_first_of("()", at + 1)) != std::string::npos;) {
    const size_t start = line.starts_with('(') ? 1 : 0;
    const std::string before = line.substr(start, at - start);
    const std::string after = line.substr(at + 1, line.size() - at - (start == 1 ? 1 : 2));
    if (start == 0 && !line.ends_with(')')) break;
    if (before.starts_with("-l") && os::is_file(after)) return {after};
    if (!os::is_file(before)) continue;
    Strings files{before};
    for (const std::string& member : {after, os::join_path(os::parent_path(before), after)}) {
      if (os::is_file(member)) files.push_back(member);
    }
    return files;
  }
  return {};
}

}  // namespace archload::host
