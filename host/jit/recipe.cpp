#include "jit/recipe.hpp"

#include <archload/plugin.h>

#include "jit/build_error.hpp"
#include "jit/digest.hpp"
#include "os/files.hpp"
#include "select/judge.hpp"
#include "select/source_text.hpp"

namespace archload::host {
namespace {

// Raise it with any change to the command lines or to the cache's records.
constexpr const char* kRecipeFormat = "3";
constexpr uint64_t kLargestSource = 256 << 20;

// Beside the candidate, or inside a folder, so that a project serves as a root and under one.
BuildSettings settings_for(const Request& request, const std::string& path) {
  if (const SourceList& given = request.sources; !given.files.empty()) {
    return {".", given.include_dirs, given.flags, {}, given.libraries};
  }
  for (const std::string& folder : {os::parent_path(path), path}) {
    const std::string name = request.name + ".build.json";
    if (contains(os::list_folder(folder), name)) {
      return read_build_file(os::join_path(folder, name));
    }
  }
  return {};
}

std::string read_source(const std::string& file, const Candidate& candidate) try {
  return os::read_file(file, kLargestSource);
} catch (const os::UnreadableFile& error) {
  throw BuildError((file == candidate.path ? "" : "needs " + file + ", which ") + error.what(),
                   "Check that path and its permissions.", "", Verdict::kUnreadable);
}

// Kernels that nothing hides from a C++ compiler.
bool needs_nvcc(const std::string& file, const std::string& code) {
  const auto mentions = [&](const char* word) { return code.find(word) != std::string::npos; };
  return file.ends_with(".cu") && (mentions("__global__") || mentions("<<<")) &&
         !mentions("ARCHLOAD_WITH_CUDA") && !mentions("__CUDACC__") && !mentions("__NVCC__");
}

Strings files_for(const Request& request, const Candidate& candidate, const Target& target) {
  Strings files = request.sources.files;
  if (files.empty()) files = files_of_source(candidate.path);
  Strings kept;
  bool has_cuda_file = false;
  bool loses_entry = false;
  for (const std::string& file : files) {
    const std::string code = read_source(file, candidate);
    has_cuda_file |= file.ends_with(".cu");
    if (target.gpu || !needs_nvcc(file, code)) {
      kept.push_back(file);
    } else {
      loses_entry |= code.find("ARCHLOAD_PLUGIN(") != std::string::npos;
    }
  }
  if (target.gpu && !has_cuda_file) {
    throw BuildError("has no .cu file, and so CPU code only",
                     "Use the CPU, or put its GPU code in a .cu file.", "", Verdict::kNoImage);
  }
  if (kept.empty() || loses_entry) {
    throw BuildError("has no CPU code that builds without nvcc",
                     "Use a GPU, or put its kernels under #ifdef ARCHLOAD_WITH_CUDA.", "",
                     Verdict::kNoImage);
  }
  return kept;
}

std::string installed_file(const std::string& name) {
  const std::string path = os::join_path(install_prefix(), name);
  if (os::is_file(path)) return path;
  throw BuildError("cannot be built, as archload's own " + path + " is missing",
                   "Install archload with its headers and its CMake package.");
}

// Adds the file's folder if it is new.
std::string numbered_name(Strings& folders, const std::string& file) {
  append_unique(folders, os::parent_path(file));
  const auto folder = std::find(folders.begin(), folders.end(), os::parent_path(file));
  return fmt::format("{}/{}", folder - folders.begin(), os::file_name(file));
}

}  // namespace

std::string Recipe::locate(const std::string& file) const {
  const size_t slash = file.find('/');
  const std::optional<int> number = parse_number(file.substr(0, slash));
  if (!number || static_cast<size_t>(*number) >= folders.size()) return file;
  return os::join_path(folders[*number], file.substr(slash + 1));
}

std::string Recipe::fingerprint() const {
  Strings parts{kRecipeFormat,
                ARCHLOAD_VERSION_TEXT,
                std::to_string(ARCHLOAD_ABI_VERSION),
                name,
                target_text(),
                math(),
                std::to_string(include_count),
                digest_of_file(version_script)};
  for (const std::string& unit : units) parts.push_back(unit + digest_of_file(locate(unit)));
  for (const auto& [macro, definition] : flags.macros)
    parts.push_back(definition.value_or("!" + macro));
  for (const Strings* list :
       {&flags.library_dirs, &flags.library_files, &flags.library_names, &forced_includes,
        &flags.standard, &flags.host, &flags.nvcc, &flags.linker}) {
    parts.push_back(std::to_string(list->size()));
    parts.insert(parts.end(), list->begin(), list->end());
  }
  return join(parts, std::string_view("\0", 1));
}

Recipe make_recipe(const Request& request, const Candidate& candidate, const Target& target) {
  Recipe recipe;
  recipe.name = request.name;
  recipe.origin = candidate.path;
  recipe.flags = sort_flags(settings_for(request, candidate.path));
  recipe.gpu = target.gpu;
  recipe.fast_math = folder_implies_fast_math(candidate.variant) ||
                     recipe.flags.ask_for_fast_math(target.gpu.has_value());
  const Strings files = files_for(request, candidate, target);
  recipe.version_script = installed_file("lib/cmake/archload/plugin.map");

  Strings& folders = recipe.folders = recipe.flags.include_dirs;
  for (const std::string& folder : folders) {
    if (os::is_folder(folder)) continue;
    throw BuildError("needs the include folder " + folder + ", which is not there",
                     "Mend that path where the include folders are listed.");
  }
  if (os::is_folder(candidate.path)) append_unique(folders, candidate.path);
  const std::string own_header = installed_file("include/archload/plugin.h");
  append_unique(folders, os::parent_path(os::parent_path(own_header)));
  recipe.include_count = folders.size();
  for (const std::string& file : files) recipe.units.push_back(numbered_name(folders, file));
  for (const std::string& file : recipe.flags.forced_includes) {
    recipe.forced_includes.push_back(file.starts_with('/') ? numbered_name(folders, file) : file);
  }
  return recipe;
}

}  // namespace archload::host
