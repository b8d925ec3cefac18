#include "jit/command_lines.hpp"

#include "cuda/catalog.hpp"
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

Strings nvcc_arguments(const Recipe& recipe, const Strings& host_flags) {
  // -v tells where the toolkit's libraries are, even through a wrapper script.
  Strings arguments{"-v", "-DARCHLOAD_WITH_CUDA=1",
                    fmt::format("-gencode=arch=compute_{0},code=sm_{0}", recipe.arch->text())};
  if (recipe.fast_math) arguments.emplace_back("--use_fast_math");
  for (const std::string& flag : host_flags) {
    arguments.push_back("-Xcompiler=" + checked_for_nvcc(flag));
  }
  for (const std::string& flag : recipe.flags.common) checked_for_nvcc(flag);
  for (const std::string& flag : recipe.flags.nvcc)
    arguments.push_back(checked_for_nvcc(flag, ","));
  return arguments;
}

// NVIDIA's wheels have libcublas.so.13 and no libcublas.so.
std::string cuda_library_flag(const std::string& name, const Strings& toolkit_folders) {
  for (const std::string& folder : toolkit_folders) {
    const Strings files = os::expand_glob(folder, "lib" + name + ".so*");
    if (!files.empty()) return "-l:" + os::file_name(files[0]);
  }
  return "-l" + name;
}

}  // namespace

Strings compile_arguments(const Recipe& recipe, const Workspace& workspace) {
  const Flags& flags = recipe.flags;
  Strings host_flags{"-O2", "-fPIC", "-fvisibility=hidden"};
  append(host_flags, flags.host);
  Strings arguments = recipe.arch ? nvcc_arguments(recipe, host_flags) : host_flags;
  if (recipe.fast_math) arguments.emplace_back("-DARCHLOAD_FAST_MATH");
  const auto is_standard = [](const std::string& flag) { return flag.find("-std=") <= 1; };
  if (std::none_of(flags.common.begin(), flags.common.end(), is_standard)) {
    arguments.emplace_back("-std=c++17");
  }
  for (const std::string& definition : flags.definitions) {
    if (is_plain(definition)) arguments.push_back("-D" + definition);
  }
  append(arguments, flags.common);
  for (size_t index = 0; index < recipe.include_count; ++index) {
    arguments.push_back("-I" + workspace.file(std::to_string(index)));
  }
  return arguments;
}

Strings link_arguments(const Recipe& recipe, const Strings& toolkit_folders) {
  const Flags& flags = recipe.flags;
  Strings arguments{"-shared", "-Xlinker", "--version-script=" + recipe.version_script,
                    "-Wl,--gc-sections"};
  append(arguments, flags.host);
  // Linked with these, a library turns off subnormal numbers for the whole process that loads it.
  std::erase_if(arguments, is_host_fast_math);
  append(arguments, flags.linker);
  Strings run_paths = flags.library_dirs;
  for (const std::string& file : flags.library_files) {
    arguments.push_back(file);
    if (!file.ends_with(".a")) append_unique(run_paths, os::parent_path(file));
  }
  for (const std::string& folder : run_paths) append(arguments, {"-Xlinker", "-rpath=" + folder});
  for (const std::string& folder : flags.library_dirs) arguments.push_back("-L" + folder);
  for (const std::string& folder : toolkit_folders) arguments.push_back("-L" + folder);
  for (const std::string& name : flags.library_names) {
    const bool is_cuda = name == "cuda" || (name.starts_with("cu") && name.ends_with("_static")) ||
                         is_cuda_library("lib" + name + ".so");
    if (is_cuda && !recipe.arch) continue;
    arguments.push_back(is_cuda ? cuda_library_flag(name, toolkit_folders) : "-l" + name);
  }
  if (recipe.arch) append(arguments, {"-lcudart_static", "-lrt", "-ldl", "-lpthread"});
  return arguments;
}

Strings linked_archives(const Recipe& recipe) {
  Strings archives = recipe.flags.library_files;
  for (const std::string& folder : recipe.flags.library_dirs) {
    for (const std::string& name : recipe.flags.library_names) {
      archives.push_back(os::join_path(folder, "lib" + name + ".a"));
    }
  }
  std::erase_if(archives, [](const std::string& file) {
    return !(file.ends_with(".a") || file.ends_with(".o")) || !os::is_file(file);
  });
  return archives;
}

}  // namespace archload::host
