// Doctor's sections on building from source. Prebuilt plugins need none of it, so little is an
// error.
#include "cli/checkup.hpp"
#include "cuda/devices.hpp"
#include "jit/build_error.hpp"
#include "jit/cache.hpp"
#include "jit/compilers.hpp"
#include "os/files.hpp"
#include "os/subprocess.hpp"

namespace archload::host::cli {
namespace {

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

void check_cxx(Checkup& checkup) try {
  const CxxCompiler cxx = find_cxx_compiler(false);
  Strings command = cxx.command;
  command.emplace_back("--version");
  const os::Finished banner = os::run_program(command);
  add_compiler(checkup, "c++", {cxx.text(), cxx.via},
               banner.succeeded ? split(banner.output, "\n")[0] : banner.ending);
} catch (const BuildError& error) {
  checkup.lines.emplace_back("  c++        none");
  warn(checkup, "no-compiler", "A plugin that is only source ", error.judgement);
}

// Without any nvcc, a machine is simply one for prebuilt plugins.
void check_fit(Checkup& checkup, const std::vector<Found>& nvccs) {
  const std::vector<Gpu> gpus = visible_gpus(Ask::kCuda).visible;
  for (const int index : one_of_each_kind(gpus)) {
    try {
      choose_nvcc(nvccs, target_of({ARCHLOAD_DEVICE_CUDA, index}, Ask::kCuda));
    } catch (const BuildError& error) {
      warn(checkup, "unfit-nvcc", "A plugin that is only source ", error.judgement);
    }
  }
}

}  // namespace

void check_compilers(Checkup& checkup, const Strings& site_packages) {
  checkup.json["compilers"] = Json::array();
  checkup.lines.emplace_back("Compilers:");
  check_cxx(checkup);
  const std::vector<Found> nvccs = find_nvccs(site_packages);
  for (const Found& nvcc : nvccs) add_compiler(checkup, "nvcc", nvcc, ask_nvcc(nvcc).text());
  if (nvccs.empty()) {
    checkup.lines.emplace_back("  nvcc       none, so source is built only for the CPU");
  } else {
    check_fit(checkup, nvccs);
  }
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
