// Doctor's sections on building from source. Prebuilt plugins need none of it, so little is an
// error.
#include "cli/checkup.hpp"
#include "cuda/devices.hpp"
#include "cuda/driver.hpp"
#include "jit/build_error.hpp"
#include "jit/cache.hpp"
#include "jit/trial_build.hpp"
#include "os/files.hpp"
#include "os/linux/subprocess.hpp"

namespace archload::host::cli {
namespace {

constexpr const char* kSourcePlugin = "A plugin that is only source ";
// For a machine without a GPU. CUDA 11, 12 and 13 all know it.
constexpr Version kCommonGpu{8, 0};

void warn(Checkup& checkup, const char* code, const std::string& subject, const Judgement& why) {
  checkup.problems.push_back({code, Severity::kWarning, subject + why.detail + ". " + why.remedy});
}

void add_compiler(Checkup& checkup, const char* kind, const Found& found,
                  const std::string& version) {
  checkup.json["compilers"].push_back(
      {{"kind", kind}, {"path", found.path}, {"found_via", found.via}, {"version", version}});
  checkup.lines.push_back(
      fmt::format("  {:<10} {} (via {}): {}", kind, found.path, found.via, version));
}

void check_cxx(Checkup& checkup) {
  std::optional<CxxCompiler> cxx;
  try {
    cxx = find_cxx_compiler(false);
    Strings command = cxx->command;
    command.emplace_back("--version");
    const os::Finished banner = os::run_program(command);
    add_compiler(checkup, "c++", {cxx->text(), cxx->via},
                 banner.succeeded ? split(banner.output, "\n")[0] : banner.ending);
    prove_toolchain({*cxx});
  } catch (const BuildError& error) {
    if (!cxx) checkup.lines.emplace_back("  c++        none");
    warn(checkup, "no-compiler", kSourcePlugin, error.judgement);
  }
}

// One for each kind of GPU.
std::vector<Target> trial_targets() {
  std::vector<Target> targets;
  for (const int index : one_of_each_kind(visible_gpus(Ask::kCuda).visible)) {
    targets.push_back(target_of({ARCHLOAD_DEVICE_CUDA, index}, Ask::kCuda));
  }
  if (targets.empty()) targets.push_back({.gpu = kCommonGpu, .driver = driver().version});
  return targets;
}

void try_building(Checkup& checkup, const std::vector<Found>& nvccs, const Target& target) {
  Json& trial = checkup.json["trial_builds"].emplace_back(
      Json{{"target", target.short_text()}, {"nvcc", nullptr}});
  try {
    use_best_toolchain(find_cxx_compiler(true), nvccs, target, [&](const Toolchain& toolchain) {
      prove_toolchain(toolchain);
      trial["nvcc"] = toolchain.nvcc->found.path;
      checkup.lines.push_back(fmt::format("  trial      {} built a kernel for {}, as {} {}",
                                          toolchain.nvcc->found.path, target.short_text(),
                                          toolchain.image.kind == ImageKind::kSass ? "SASS" : "PTX",
                                          toolchain.image.arch.text()));
    });
  } catch (const BuildError& error) {
    warn(checkup, "unfit-nvcc", kSourcePlugin, error.judgement);
  }
}

}  // namespace

void check_compilers(Checkup& checkup, const Strings& site_packages) try {
  checkup.json["compilers"] = Json::array();
  checkup.json["trial_builds"] = Json::array();
  checkup.lines.emplace_back("Compilers:");
  check_cxx(checkup);
  const std::vector<Found> nvccs = find_nvccs(site_packages);
  for (const Found& nvcc : nvccs) add_compiler(checkup, "nvcc", nvcc, ask_nvcc(nvcc).text());
  const std::vector<Target> targets = trial_targets();
  // Without any nvcc, a machine is simply one for prebuilt plugins.
  if (nvccs.empty()) {
    checkup.lines.push_back("  nvcc       none, so source is built only for the CPU. To get one: " +
                            toolkit_install_command(targets[0]));
    return;
  }
  for (const Target& target : targets) try_building(checkup, nvccs, target);
} catch (const os::WriteError& error) {
  checkup.lines.push_back(fmt::format("  trial      not made: {}", error.what()));
}

void check_cache(Checkup& checkup) try {
  checkup.json["cache"] = nullptr;
  const Cache cache;
  const std::vector<CacheItem> items = cache.items();
  checkup.json["cache"] = {{"path", string_or_null(cache.folder())},
                           {"builds", items.size()},
                           {"bytes", total_bytes(items)},
                           {"limit", cache.limit()}};
  checkup.lines.push_back("Build cache: " + cache.summary(items));
  std::optional<Judgement> problem = cache.obstacle_to_loading();
  if (!problem) problem = cache.obstacle_to_building();
  if (problem) warn(checkup, "unusable-cache", "Source cannot be built, as ", *problem);
} catch (const HostError& error) {
  checkup.problems.push_back({"bad-environment", Severity::kError, error.what()});
}

}  // namespace archload::host::cli
