#include "jit/trial_build.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "jit/workspace.hpp"
#include "os/files.hpp"

namespace archload::host {
namespace {

// It touches each part that is packaged apart: the runtime, CCCL, NVVM and its libdevice.
constexpr const char* kTrialSource = R"(
#include <cstddef>
#ifdef ARCHLOAD_WITH_CUDA
#include <cub/version.cuh>
#include <nv/target>
__global__ void trial(float* x) { *x = sinf(*x); }
#endif
)";

std::optional<CompileError> trial_error(const Toolchain& toolchain) {
  const os::TemporaryFolder folder(plain_temporary_prefix());
  const auto write = [&](const char* name, const char* content) {
    const std::string path = os::join_path(folder.path(), name);
    os::write_new_file(path, content, os::Access::kOwner);
    return path;
  };
  Recipe recipe;
  recipe.origin = write("trial.cu", kTrialSource);
  recipe.version_script = write("trial.map", "{ local: *; };");
  if (toolchain.nvcc) recipe.gpu = toolchain.image.arch.capability;
  recipe.folders = {folder.path()};
  recipe.units = {"0/trial.cu"};
  try {
    compile(recipe, toolchain, folder.path() + "/work-");
    return std::nullopt;
  } catch (const CompileError& error) {
    return error;
  }
}

// Most such errors come of a C++ library that is newer than the toolkit.
[[noreturn]] void blame(const Toolchain& toolchain, const CompileError& error) {
  throw HostCompilerError(
      fmt::format("is CUDA {}, and with {} cannot build even a small kernel: {}",
                  toolchain.nvcc->version.text(), toolchain.host_compiler_text(), error.line),
      kNameAHostCompiler, error.judgement.output);
}

}  // namespace

void prove_toolchain(const Toolchain& toolchain) {
  const std::optional<CompileError> error = trial_error(toolchain);
  if (!error) return;
  if (toolchain.nvcc) blame(toolchain, *error);
  throw BuildError(
      fmt::format("needs a C++ compiler, and {} cannot build even an empty library: {}",
                  toolchain.cxx.text(), error->line),
      "Mend it, or name another in CXX.", error->judgement.output);
}

void blame_toolchain_if_due(const Toolchain& toolchain, const Recipe& recipe,
                            const CompileError& error) {
  const auto holds_error = [&](const std::string& folder) {
    return error.line.starts_with(folder + "/");
  };
  if (!toolchain.nvcc || std::ranges::any_of(recipe.folders, holds_error)) return;
  std::optional<CompileError> trials;
  try {
    trials = trial_error(toolchain);
  } catch (const ToolchainError&) {
    return;  // a fault that the recipe did not meet
  }
  if (trials && trials->line == error.line) blame(toolchain, *trials);
}

}  // namespace archload::host
