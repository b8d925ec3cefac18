#include "audit/file_checks.hpp"

#include "audit/minimums.hpp"
#include "audit/supply.hpp"
#include "audit/wording.hpp"
#include "os/files.hpp"

namespace archload::host::audit {
namespace {

using Problems = std::vector<Problem>;

// What the host would refuse on every machine. The code is its verdict.
void check_soundness(const Module& module, const Library& library, Problems& problems) {
  if (library.facts.machine.ends_with(')')) {  // "x86 (32-bit)"
    problems.push_back({"wrong-cpu", Severity::kError,
                        fmt::format("{} is built for {}, where CUDA does not run.", library.shown,
                                    library.facts.machine)});
    return;
  }
  const Judgement judgement = judge_alone(module, library);
  if (judgement.ok() || judgement.verdict == Verdict::kNoImage) return;
  problems.push_back({verdict_name(judgement.verdict), Severity::kError,
                      fmt::format("{} {}.", library.shown, judgement.detail)});
}

void check_variant_folder(const Library& library, Problems& problems) {
  const std::string folder = os::file_name(os::parent_path(library.path));
  const std::optional<Arch> arch = Arch::parse(folder);
  if (!arch || library.facts.defect || !lowercase(folder).starts_with("sm")) return;
  if (library.variant.empty()) {
    problems.push_back({"unsearched-folder", Severity::kWarning,
                        fmt::format("{} is in a folder that the search passes by. Name it {}.",
                                    library.shown, arch->folder())});
    return;
  }
  const DeviceCode code = code_behind(library);
  const Coverage coverage = coverage_of(code, arch->capability);
  if (coverage == Coverage::kSass || coverage == Coverage::kPtx ||
      (coverage == Coverage::kUnknown && !code.containers.empty())) {
    return;
  }
  // sm100/ is also the folder for all other GPUs, and a toolkit before 12.8 cannot build for 10.0.
  const bool certain =
      coverage == Coverage::kNone || (library.facts.manifest && code.containers.empty());
  problems.push_back(
      {"folder-mismatch", certain && folder != "sm100" ? Severity::kError : Severity::kWarning,
       fmt::format("{} is in {}/ and has {} for {}: it holds {}.", library.shown, folder,
                   coverage == Coverage::kPartial ? "only part of its code" : "no code",
                   arch->capability.text(), describe_images(code))});
}

void check_search_paths(const Package& package, Problems& problems) {
  std::map<std::string, Strings> users;
  for (const Library& library : package.libraries) {
    const Linkage& linkage = library.facts.linkage;
    for (const std::string& entry : linkage.runpath.empty() ? linkage.rpath : linkage.runpath) {
      if (!follows_origin(entry)) append_unique(users[entry], library.shown);
    }
  }
  for (const auto& [entry, libraries] : users) {
    const bool absolute = entry.starts_with('/');
    problems.push_back(
        {absolute ? "build-rpath" : "relative-rpath", Severity::kWarning,
         fmt::format(
             "The RPATH of {} holds {}, {}. Remove it, or start it from $ORIGIN.",
             some_of(libraries), entry.empty() ? "an empty entry" : entry,
             absolute ? "a folder of the build machine" : "which follows the working directory")});
  }
}

void check_wheel_tag(const Package& package, const Wheel& wheel, Problems& problems) {
  std::map<std::string, Strings> other_machines;
  Strings too_new;
  Strings all;
  std::optional<Version> glibc;
  for (const Library& library : package.libraries) {
    if (library.facts.defect) continue;
    all.push_back(library.shown);
    if (!wheel.machine.empty() && library.facts.machine != wheel.machine) {
      other_machines[library.facts.machine].push_back(library.shown);
    }
    if (wheel.glibc && least_glibc(library) > wheel.glibc) too_new.push_back(library.shown);
    glibc = std::max(glibc, least_glibc(library));
  }
  for (const auto& [machine, libraries] : other_machines) {
    problems.push_back({"wrong-cpu", Severity::kError,
                        fmt::format("The wheel is for {}, and holds code for {}: {}.",
                                    wheel.machine, machine, some_of(libraries))});
  }
  if (!too_new.empty()) {
    problems.push_back(
        {"glibc-above-tag", Severity::kError,
         fmt::format("The tag {} promises glibc {}, and {} is needed: {}.", wheel.platform,
                     wheel.glibc->text(), glibc->text(), some_of(too_new))});
  }
  if (wheel.platform == "any" && !all.empty()) {
    problems.push_back(
        {"no-platform-tag", Severity::kWarning,
         fmt::format("The wheel installs on any platform, and holds {}.", some_of(all))});
  }
}

}  // namespace

std::vector<Problem> check_files(const Package& package, const std::vector<Module>& modules) {
  Problems problems;
  for (const Module& module : modules) {
    for (const Library* library : module.libraries) {
      check_soundness(module, *library, problems);
      if (module.serves_gpus || library->has_device_code()) {
        check_variant_folder(*library, problems);
      }
    }
  }
  check_search_paths(package, problems);
  if (package.wheel) check_wheel_tag(package, *package.wheel, problems);
  return problems;
}

}  // namespace archload::host::audit
