#include "jit/toolchains.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cuda/coverage.hpp"
#include "dependencies/system.hpp"
#include "jit/build_error.hpp"
#include "os/files.hpp"
#include "os/log.hpp"

namespace archload::host {
namespace {

constexpr Version kFirstWithArchImages{12, 0};
constexpr Version kFirstWithFamilyImages{12, 9};
constexpr Version kOldestGpuOfCuda13{7, 5};

// Best first.
enum class Match { kExact, kSameFamily, kPtx };

Match match_of(const Image& image, Version gpu) {
  if (image.kind == ImageKind::kPtx) return Match::kPtx;
  return image.arch.capability == gpu ? Match::kExact : Match::kSameFamily;
}

bool runs_on(const Image& image, const Target& target) {
  const DeviceCode code{{Container{.images = {image}}}, true};
  return contains(std::vector{Coverage::kSass, Coverage::kPtx}, coverage_of(code, *target.gpu));
}

std::optional<Image> best_image(const Nvcc& nvcc, const Target& target,
                                const ImageSwitches& switches = image_switches()) {
  const Version gpu = *target.gpu;
  // The `a` form holds all of a GPU's instructions, and nothing built here runs on another.
  const bool has_arch_form = gpu.major >= 9 && nvcc.version >= kFirstWithArchImages;
  std::vector<Arch> archs{{gpu, has_arch_form ? 'a' : '\0'}};
  if (gpu.major >= 10 && nvcc.version >= kFirstWithFamilyImages) {
    archs.push_back({{gpu.major, 0}, 'f'});
  }
  for (auto known = nvcc.gpus.rbegin(); known != nvcc.gpus.rend(); ++known)
    archs.push_back({*known});
  // A driver reads no PTX from a toolkit newer than itself.
  const bool reads_ptx = !target.driver || *target.driver >= nvcc.version;
  for (const ImageKind kind : {ImageKind::kSass, ImageKind::kPtx}) {
    if (!switches.against(kind).empty() || (kind == ImageKind::kPtx && !reads_ptx)) continue;
    for (const Arch& arch : archs) {
      const Image image{kind, arch};
      if (contains(nvcc.gpus, arch.capability) && runs_on(image, target)) return image;
    }
  }
  return std::nullopt;
}

// Empty if it can serve the target.
std::string unfitness(const Nvcc& nvcc, const Target& target) {
  if (!nvcc.problem.empty()) return nvcc.problem;
  const std::string is = "is CUDA " + nvcc.version.text();
  if (target.driver && nvcc.version.major > target.driver->major) {
    return fmt::format("{}, too new for a driver for CUDA {}", is, target.driver->text());
  }
  if (best_image(nvcc, target)) return "";
  if (const std::optional<Image> image = best_image(nvcc, target, {})) {
    return fmt::format("{}, and {} rules out what it can make for this driver", is,
                       image_switches().against(image->kind));
  }
  return fmt::format("{}, too {} for {}", is, *target.gpu < nvcc.gpus.front() ? "new" : "old",
                     target.short_text());
}

// A compiler that was named for nvcc is obeyed. Otherwise nvcc's own choice has its turn, as a
// distribution's nvcc knows which of its compilers is old enough.
std::vector<bool> whether_nvcc_picks(const CxxCompiler& cxx) {
  if (cxx.via == "PATH") return {true, false};
  if (cxx.via == "CXX") return {false, true};
  return {false};
}

class Search {
 public:
  Search(const Target& target, const std::function<void(const Toolchain&)>& use)
      : target_(target), use_(use) {}

  void pass_over(const Nvcc& nvcc, const std::string& reason) {
    append_unique(reasons_, fmt::format("{} (via {}) {}", nvcc.found.path, nvcc.found.via, reason));
  }

  bool succeeds_with(Toolchain toolchain) {
    for (const bool nvcc_picks : whether_nvcc_picks(toolchain.cxx)) {
      toolchain.nvcc_picks_cxx = nvcc_picks;
      if (!last_failure_.empty())
        log_warning("{}; trying other compilers", printable(last_failure_));
      try {
        use_(toolchain);
        return true;
      } catch (const HostCompilerError& error) {
        note(*toolchain.nvcc, error.judgement);
      } catch (const ToolchainError& error) {
        note(*toolchain.nvcc, error.judgement);
        break;
      }
    }
    return false;
  }

  [[noreturn]] void give_up() {
    if (target_.driver && target_.driver->major < 12) remedies_.emplace_back("Update the driver.");
    remedies_.push_back(fmt::format(
        "Install a CUDA toolkit for this GPU and driver ({}), or name one in CUDA_HOME or CUDACXX. "
        "CPU code builds without one.",
        toolkit_install_command(target_)));
    throw BuildError(
        fmt::format("needs an nvcc for {}, and {}", target_.short_text(),
                    reasons_.empty() ? "none is installed" : "none fits: " + join(reasons_, "; ")),
        join(remedies_, " "), first_output_);
  }

 private:
  void note(const Nvcc& nvcc, const Judgement& failure) {
    pass_over(nvcc, failure.detail);
    last_failure_ = nvcc.found.path + " " + failure.detail;
    if (!failure.remedy.empty()) append_unique(remedies_, failure.remedy);
    if (first_output_.empty()) first_output_ = failure.output;
  }

  const Target& target_;
  const std::function<void(const Toolchain&)>& use_;
  Strings reasons_;
  Strings remedies_;
  std::string last_failure_;
  std::string first_output_;
};

}  // namespace

std::string Toolchain::text() const {
  return nvcc ? "nvcc " + nvcc->version.text() : os::file_name(cxx.text());
}

std::string Toolchain::host_compiler_text() const {
  return nvcc_picks_cxx ? "its default C++ compiler" : cxx.text();
}

void use_best_toolchain(const CxxCompiler& cxx, const std::vector<Found>& nvccs,
                        const Target& target, const std::function<void(const Toolchain&)>& use) {
  if (!target.gpu) return use({cxx});
  Search search(target, use);
  const auto match = [&](const Toolchain& tools) { return match_of(tools.image, *target.gpu); };
  std::vector<Toolchain> inexact;
  for (const Found& found : nvccs) {
    const Nvcc nvcc = ask_nvcc(found);
    if (const std::string reason = unfitness(nvcc, target); !reason.empty()) {
      search.pass_over(nvcc, reason);
      continue;
    }
    const Toolchain toolchain{cxx, nvcc, *best_image(nvcc, target)};
    if (match(toolchain) != Match::kExact) {
      inexact.push_back(toolchain);
    } else if (search.succeeds_with(toolchain)) {
      return;
    }
  }
  std::ranges::stable_sort(inexact, {}, match);
  for (const Toolchain& toolchain : inexact) {
    if (search.succeeds_with(toolchain)) return;
  }
  search.give_up();
}

std::string toolkit_install_command(const Target& target) {
  // PyPI has no nvcc before 13, and mixes releases unless they are pinned as a set.
  if ((target.driver && target.driver->major < 13) ||
      (target.gpu && *target.gpu < kOldestGpuOfCuda13)) {
    return "conda install -c conda-forge cuda-nvcc cuda-cccl cuda-version=12";
  }
  return R"(pip install "cuda-toolkit[nvcc,cccl,crt,nvvm,cudart]==13.0.2")";
}

}  // namespace archload::host
