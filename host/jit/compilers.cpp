#include "jit/compilers.hpp"

#include <fmt/core.h>

#include "jit/build_error.hpp"
#include "jit/digest.hpp"
#include "jit/unlisted_inputs.hpp"
#include "os/environment.hpp"
#include "os/files.hpp"
#include "os/links.hpp"
#include "os/linux/subprocess.hpp"
#include "os/process.hpp"

namespace archload::host {
namespace {

constexpr const char* kCxxNames[] = {"g++", "c++", "clang++"};

// The compilers read these themselves.
constexpr const char* kSearchVariables[] = {"CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH",
                                            "LD_RUN_PATH"};

Strings cxx_variables(bool for_nvcc) {
  return for_nvcc ? Strings{"CUDAHOSTCXX", "NVCC_CCBIN", "CXX"} : Strings{"CXX"};
}

std::string digest_with_programs_behind(const std::string& program) {
  std::string digests = digest_of_program(program);
  for (const std::string& path : programs_behind(program)) digests += digest_of_program(path);
  return digests;
}

// A path or a name on PATH. Empty if there is no such program.
std::string locate_program(const std::string& typed) {
  if (typed.find('/') != std::string::npos) {
    return os::is_file(typed) ? os::absolute_path(typed) : "";
  }
  const Strings found = os::find_programs(typed);
  return found.empty() ? "" : found[0];
}

CxxCompiler named_compiler(const char* variable, const std::string& typed) {
  // NVCC_CCBIN may name a folder.
  const std::string whole = locate_program(os::is_folder(typed) ? typed + "/g++" : typed);
  if (!whole.empty()) return {{whole}, variable};
  Strings command = split_list(typed, " ");
  command[0] = locate_program(command[0]);
  if (!command[0].empty()) return {command, variable};
  throw BuildError(fmt::format("needs a C++ compiler, and {} names {}, which is not there",
                               variable, in_quotes(typed)),
                   fmt::format("Set {} to a compiler, or unset it.", variable));
}

// nvcc finds its toolkit through the profile beside the name that it was started by, so links are
// followed that far and no further. A link to another program, such as ccache, must keep its name.
std::string runnable_nvcc(const std::string& path) {
  if (os::file_name(os::real_path(path)) != "nvcc") return path;
  for (const std::string& name : os::link_chain(path)) {
    if (os::is_file(name + ".profile")) return name;
  }
  return os::real_path(path);
}

std::optional<Version> release_in(const std::string& banner) {
  constexpr std::string_view kMark = "release ";
  const size_t at = banner.find(kMark);
  if (at == std::string::npos) return std::nullopt;
  return Version::parse(split(banner.substr(at + kMark.size()), ", \n")[0]);
}

}  // namespace

CxxCompiler find_cxx_compiler(bool for_nvcc) {
  for (const std::string& variable : cxx_variables(for_nvcc)) {
    const std::string typed(trim(os::environment(variable.c_str())));
    if (!typed.empty()) return named_compiler(variable.c_str(), typed);
  }
  for (const char* name : kCxxNames) {
    if (const std::string path = locate_program(name); !path.empty()) return {{path}, "PATH"};
  }
  throw BuildError("needs a C++ compiler, and none of g++, c++ and clang++ is on PATH",
                   "Install one, or name it in CXX.");
}

std::vector<Found> find_nvccs(const Strings& site_packages) {
  if (const std::string typed(trim(os::environment("CUDACXX"))); !typed.empty()) {
    const std::string path = locate_program(typed);
    return {{path.empty() ? typed : runnable_nvcc(path), "CUDACXX"}};
  }
  std::vector<Found> nvccs;
  Strings seen;
  const auto add = [&](const std::string& path, const std::string& via) {
    if (!os::is_file(path)) return;
    const std::string nvcc = runnable_nvcc(path);
    const std::string folder = os::real_path(os::parent_path(nvcc));
    if (contains(seen, folder)) return;
    seen.push_back(folder);
    nvccs.push_back({nvcc, via});
  };
  const auto add_from = [&](const char* variable, const char* via) {
    const std::string root = folder_from_environment(variable);
    if (!root.empty()) add(root + "/bin/nvcc", via);
  };
  add_from("CUDA_HOME", "CUDA_HOME");
  add_from("CUDA_PATH", "CUDA_PATH");
  for (const std::string& path : os::find_programs("nvcc")) add(path, "PATH");
  for (const std::string& folder : site_packages_folders(site_packages)) {
    for (const std::string& path : os::expand_glob(folder, "nvidia/*/bin/nvcc")) add(path, "pip");
  }
  add_from("CONDA_PREFIX", "conda");
  for (const Found& root : toolkit_roots()) add(root.path + "/bin/nvcc", root.via);
  return nvccs;
}

std::string Nvcc::text() const {
  if (!problem.empty()) return problem;
  return fmt::format("CUDA {}, for {} to {}", version.text(), Arch{gpus.front()}.folder(),
                     Arch{gpus.back()}.folder());
}

Nvcc ask_nvcc(const Found& found) {
  const std::vector<os::Finished> answers =
      os::run_programs({{found.path, "--version"}, {found.path, "--list-gpu-code"}}, {}, 2);
  const os::Finished& banner = answers[0];
  const os::Finished& listing = answers[1];
  if (banner.interrupted || listing.interrupted) {
    throw PassingError("was not built, as " + found.path + " was interrupted", "Try again.");
  }
  const std::optional<Version> version = release_in(banner.output);
  if (!version) return {found, banner.succeeded ? "does not say its version" : banner.ending};
  Nvcc nvcc{.found = found, .version = *version};
  for (const std::string& line : split_list(listing.output, "\n")) {
    const std::optional<Arch> arch = line.starts_with("sm_") ? Arch::parse(line) : std::nullopt;
    if (arch) nvcc.gpus.push_back(arch->capability);
  }
  std::sort(nvcc.gpus.begin(), nvcc.gpus.end());
  if (nvcc.gpus.empty()) nvcc.problem = "is CUDA " + version->text() + ", too old to list its GPUs";
  return nvcc;
}

Strings options_from_environment(bool for_nvcc) {
  Strings options;
  for (const std::string& variable : cxx_variables(for_nvcc)) {
    const Strings words = split_list(os::environment(variable.c_str()), " ");
    const auto is_option = [](const std::string& word) { return word[0] == '-' || word[0] == '@'; };
    options.assign(std::ranges::find_if(words, is_option), words.end());
    if (!words.empty()) break;
  }
  if (!for_nvcc) return options;
  for (const char* variable : {"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"}) {
    options.push_back(os::environment(variable));
  }
  return options;
}

std::string compilers_fingerprint(const CxxCompiler& cxx, const std::vector<Found>& nvccs) {
  Strings parts(cxx.command.begin() + 1, cxx.command.end());
  parts.push_back(os::file_name(cxx.command[0]) + digest_with_programs_behind(cxx.command[0]));
  // A launcher, or a link to one, hands over to a compiler further along PATH.
  const std::string handed_to = cxx.command[cxx.command.size() > 1 ? 1 : 0];
  if (cxx.command.size() > 1 || os::real_path(handed_to).ends_with("ccache")) {
    parts.push_back(digest_with_programs_behind(handed_to));
    for (const std::string& path : os::find_programs(os::file_name(handed_to))) {
      parts.push_back(digest_with_programs_behind(path));
    }
  }
  for (const Found& nvcc : nvccs) parts.push_back(digest_with_programs_behind(nvcc.path));
  // The one that nvcc picks by itself, and whether it is told otherwise.
  if (!nvccs.empty()) parts.push_back(digest_with_programs_behind(locate_program("gcc")) + cxx.via);
  for (const char* variable : kSearchVariables) parts.push_back(os::environment(variable));
  return digest_of(join(parts, "\n"));
}

}  // namespace archload::host
