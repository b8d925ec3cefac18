#include "audit/audit.hpp"

#include <set>

#include "audit/clashes.hpp"
#include "audit/file_checks.hpp"
#include "audit/minimums.hpp"
#include "audit/requirements.hpp"
#include "audit/supply.hpp"
#include "base/environment.hpp"
#include "os/files.hpp"
#include "os/interruption.hpp"
#include "os/writing.hpp"
#include "select/kind.hpp"

namespace archload::host::audit {
namespace {

// The options, checked before a large wheel is unpacked.
struct Questions {
  explicit Questions(const AuditOptions& options)
      : requirements(parse_requirements(options.require)) {
    if (options.driver) driver = parse_cuda_version(*options.driver);
    for (const std::string& gpu : options.gpus) shown.insert(simulated_target(gpu, "").gpu);
    provided = with_frameworks(options.provided);
  }

  std::vector<Requirement> requirements;
  std::optional<Version> driver;
  std::set<std::optional<Version>> shown;
  Strings provided;
};

std::vector<Target> targets_for(const Package& package, const Questions& questions) {
  std::set<std::optional<Version>> gpus = questions.shown;
  if (gpus.empty()) {
    gpus.insert(std::begin(kListedGpus), std::end(kListedGpus));
    for (const Library& library : package.libraries) {
      if (const auto arch = Arch::from_folder(library.variant)) gpus.insert(arch->capability);
    }
  }
  for (const Requirement& requirement : questions.requirements) {
    if (requirement.arch) gpus.insert(requirement.arch->capability);
  }
  std::vector<Target> targets;
  for (const std::optional<Version>& gpu : gpus) {
    if (gpu) targets.push_back({.gpu = gpu, .driver = questions.driver});
  }
  targets.emplace_back();
  return targets;
}

Audit examine(Package examined, const Questions& questions) {
  Audit audit{std::move(examined)};
  Package& package = audit.package;
  const auto report = [&](const std::vector<Problem>& problems) {
    audit.problems.insert(audit.problems.end(), problems.begin(), problems.end());
  };
  report(package.problems);
  if (package.libraries.empty()) {
    report({{"no-libraries", Severity::kWarning, "There is no shared library in it."}});
  }
  report(trace_dependencies(package, questions.provided));
  const std::vector<Module> modules = find_modules(package);
  report(check_files(package, modules));
  for (const Module& module : modules) report(check_clashes(module));
  report(check_requirements(package, modules, questions.requirements, questions.driver));
  std::stable_partition(audit.problems.begin(), audit.problems.end(), [](const Problem& problem) {
    return problem.severity == Severity::kError;
  });

  audit.targets = targets_for(package, questions);
  for (const Module& module : modules) {
    if (!module.serves_gpus) continue;
    Selection& selection = audit.selections.emplace_back(Selection{module, {}});
    for (const Target& target : audit.targets) {
      selection.choices.push_back(choose(package, module, target));
    }
  }

  audit.least_driver = least_driver_of(modules);
  DeviceCode all;
  for (const Library& library : package.libraries) {
    audit.least_glibc = std::max(audit.least_glibc, least_glibc(library));
    const std::vector<Container>& containers = library.facts.code.containers;
    all.containers.insert(all.containers.end(), containers.begin(), containers.end());
  }
  audit.images = group_images(all);
  return audit;
}

}  // namespace

Audit run_audit(const AuditOptions& options) {
  const Questions questions(options);
  const std::string& path = options.path;
  if (os::is_folder(path)) {
    Package package = Package::of_folder(path, std::nullopt);
    const Strings wheels = os::expand_glob(path, "*.whl");
    if (package.libraries.empty() && !wheels.empty()) {
      fail(ARCHLOAD_INVALID_ARGUMENT, "{} holds wheels, not libraries. Audit one at a time: {}",
           printable(path), printable(wheels[0]));
    }
    return examine(std::move(package), questions);
  }
  if (!is_wheel(path)) return examine(Package::of_file(path), questions);

  const os::DeferredInterruption interruption;  // so that Ctrl-C does not leave gigabytes behind
  const std::string place = folder_from_environment("TMPDIR");
  const os::TemporaryFolder folder((os::is_folder(place) ? place : "/tmp") + "/archload-audit-");
  Wheel wheel = unpack_wheel(path, folder.path(), interruption);
  return examine(Package::of_folder(folder.path(), std::move(wheel)), questions);
}

}  // namespace archload::host::audit
