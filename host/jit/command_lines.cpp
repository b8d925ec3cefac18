#include "jit/command_lines.hpp"

#include "cuda/catalog.hpp"
#include "cuda/driver.hpp"
#include "jit/build_error.hpp"
#include "os/files.hpp"

namespace archload::host {
namespace {

void append(Strings& to, const Strings& more) { to.insert(to.end(), more.begin(), more.end()); }

std::string checked_for_nvcc(const std::string& flag, std::string_view also_allowed = "") {
  if ((flag.starts_with("-rdc") || flag.starts_with("--relocatable")) && !flag.ends_with("false")) {
    throw BuildError("has the flag " + in_quotes(flag) + ", and no device code is linked here",
                     "Keep each kernel in one file with what it calls, or build with CMake.");
  }
  if (is_plain(flag, also_allowed)) return flag;
  throw BuildError("has the flag " + in_quotes(flag) + ", which nvcc would hand to a shell",
                   "Give each word as a flag of its own, without quotes or other punctuation.");
}

std::string gencode_for(const Image& image) {
  return fmt::format("-gencode=arch=compute_{0},code={1}_{0}", image.arch.text(),
                     image.kind == ImageKind::kSass ? "sm" : "compute");
}

Strings nvcc_arguments(const Recipe& recipe, const Toolchain& toolchain,
                       const Strings& host_flags) {
  // -v tells where the toolkit's libraries are, even through a wrapper script.
  Strings arguments{"-v", "-DARCHLOAD_WITH_CUDA=1", gencode_for(toolchain.image)};
  if (toolchain.further_image) arguments.push_back(gencode_for(*toolchain.further_image));
  if (recipe.fast_math) arguments.emplace_back("--use_fast_math");
  for (const std::string& flag : host_flags) {
    arguments.push_back("-Xcompiler=" + checked_for_nvcc(flag));
  }
  for (const std::string& flag : recipe.flags.standard) checked_for_nvcc(flag);
  for (const std::string& flag : recipe.flags.nvcc)
    arguments.push_back(checked_for_nvcc(flag, ","));
  return arguments;
}

// NVIDIA's wheels have libcublas.so.13 and no libcublas.so. Empty if it is in none of the folders.
std::string library_in(const Strings& folders, const std::string& name) {
  for (const std::string& folder : folders) {
    const Strings files = os::expand_glob(folder, "lib" + name + ".so*");
    if (!files.empty()) return files[0];
  }
  return "";
}

// NVIDIA's wheels have no stub of the driver's libraries, and a container has only their sonames.
std::string driver_library(const std::string& name) {
  const std::optional<Found>& found = driver().library;
  const std::string file =
      found ? os::join_path(os::parent_path(found->path), "lib" + name + ".so.1") : "";
  return os::is_file(file) ? file : "";
}

void add_library(const std::string& name, const Recipe& recipe, const Strings& toolkit_folders,
                 Strings& arguments) {
  const bool is_drivers = name == "cuda" || name == "nvidia-ml";
  const bool is_cuda = is_drivers || (name.starts_with("cu") && name.ends_with("_static")) ||
                       is_cuda_library("lib" + name + ".so");
  if (is_cuda && !recipe.gpu && name != "nvidia-ml") return;
  const std::string in_toolkit = is_cuda ? library_in(toolkit_folders, name) : "";
  if (!in_toolkit.empty()) return arguments.push_back("-l:" + os::file_name(in_toolkit));
  const std::string from_driver = is_drivers ? driver_library(name) : "";
  arguments.push_back(from_driver.empty() ? "-l" + name : from_driver);
}

}  // namespace

Strings compile_arguments(const Recipe& recipe, const Toolchain& toolchain,
                          const Workspace& workspace) {
  const Flags& flags = recipe.flags;
  Strings host_flags{"-O2", "-fPIC", "-fvisibility=hidden"};
  append(host_flags, flags.host);
  Strings arguments = toolchain.nvcc ? nvcc_arguments(recipe, toolchain, host_flags) : host_flags;
  if (recipe.fast_math) arguments.emplace_back("-DARCHLOAD_FAST_MATH");
  // An assert in a kernel stops ptxas from overlapping its instructions.
  if (!flags.macros.contains("NDEBUG") && !flags.are_for_debugging())
    arguments.emplace_back("-DNDEBUG");
  append(arguments, flags.standard.empty() ? Strings{"-std=c++17"} : flags.standard);
  for (const auto& [macro, definition] : flags.macros) {
    const std::string flag = definition ? "-D" + *definition : "-U" + macro;
    if (is_plain(flag)) arguments.push_back(flag);
  }
  for (size_t index = 0; index < recipe.include_count; ++index) {
    arguments.push_back("-I" + workspace.file(std::to_string(index)));
  }
  return arguments;
}

Strings link_arguments(const Recipe& recipe, const Strings& toolkit_folders) {
  const Flags& flags = recipe.flags;
  // Asked twice, GNU ld traces the members of thin archives too.
  Strings arguments{"-shared", "-Xlinker", "--version-script=" + recipe.version_script,
                    "-Wl,--gc-sections", "-Wl,--trace,--trace"};
  append(arguments, flags.host);
  // Linked with these, a library turns off subnormal numbers for the whole process that loads it.
  std::erase_if(arguments, is_host_fast_math);
  Strings run_paths = flags.library_dirs;
  for (size_t at = 0; at < flags.linker.size(); ++at) {
    const std::string& word = flags.linker[at];
    if (word == "-Xlinker") {
      append(arguments, {word, flags.linker[++at]});
    } else if (word.starts_with("-l")) {
      add_library(word.substr(2), recipe, toolkit_folders, arguments);
    } else {
      arguments.push_back(word);
    }
  }
  for (const std::string& file : flags.library_files) {
    arguments.push_back(file);
    if (!file.ends_with(".a")) append_unique(run_paths, os::parent_path(file));
  }
  for (const std::string& folder : run_paths) append(arguments, {"-Xlinker", "-rpath=" + folder});
  for (const std::string& folder : flags.library_dirs) arguments.push_back("-L" + folder);
  for (const std::string& folder : toolkit_folders) arguments.push_back("-L" + folder);
  for (const std::string& name : flags.library_names) {
    add_library(name, recipe, toolkit_folders, arguments);
  }
  if (recipe.gpu) append(arguments, {"-lcudart_static", "-lrt", "-ldl", "-lpthread"});
  return arguments;
}

Strings possible_link_inputs(const Recipe& recipe) {
  const Flags& flags = recipe.flags;
  Strings files = flags.library_files;
  Strings names = flags.library_names;
  for (const std::string& word : flags.linker) {
    if (word.starts_with("-l")) names.push_back(word.substr(2));
    const std::string value = word.substr(word.starts_with('-') ? word.find('=') + 1 : 0);
    if (value.starts_with('/') && os::is_file(value)) files.push_back(value);
  }
  for (const std::string& folder : flags.library_dirs) {
    for (const std::string& name : names) {
      for (const std::string& file : name.starts_with(':')
                                         ? Strings{name.substr(1)}
                                         : Strings{"lib" + name + ".so", "lib" + name + ".a"}) {
        files.push_back(os::join_path(folder, file));
      }
    }
  }
  return files;
}

}  // namespace archload::host
