#include "audit/audit.hpp"

#include <set>

#include "audit/baseline.hpp"
#include "audit/clashes.hpp"
#include "audit/codes.hpp"
#include "audit/dependencies.hpp"
#include "audit/file_checks.hpp"
#include "audit/kernels.hpp"
#include "audit/minimums.hpp"
#include "audit/requirements.hpp"
#include "audit/tags.hpp"
#include "audit/to_json.hpp"
#include "base/error.hpp"
#include "cuda/names.hpp"
#include "select/kind.hpp"

namespace archload::host::audit {
namespace {

constexpr Version kJetsonGpus[] = {{8, 7}, {8, 8}, {11, 0}};

// The options, checked before a large wheel is unpacked.
struct Questions {
  Questions(const std::string& path, const AuditOptions& typed)
      : options(typed),
        requirements(parse_requirements(options)),
        provided(with_frameworks(options.provided)),
        ignored(parse_codes(options.ignored)) {
    if (options.driver) driver = parse_driver(*options.driver);
    for (const std::string& list : options.gpus) {
      const std::vector<ListedGpu> gpus = parse_gpu_list(list);
      if (gpus.empty()) fail(ARCHLOAD_INVALID_ARGUMENT, "--gpu names no GPU.");
      for (const ListedGpu& gpu : gpus) {
        if (gpu.arch) named.insert(gpu.arch->capability);
      }
    }
    for (const Requirement& requirement : requirements) {
      if (requirement.gpu.arch) append_unique(required, requirement.gpu.arch->capability);
    }
    named.insert(required.begin(), required.end());
    if (options.baseline) baseline.emplace(*options.baseline, path, options.paths);
    if (baseline && options.kernels && !baseline->has_kernels() && !baseline->gpus().empty()) {
      fail(ARCHLOAD_INVALID_ARGUMENT,
           "The baseline {} lists no kernels. Make it with --kernels too.",
           printable(*options.baseline));
    }
  }

  Interest interest() const {
    std::vector<Version> gpus(named.begin(), named.end());
    if (options.gpus.empty())
      gpus.insert(gpus.end(), std::begin(kListedGpus), std::end(kListedGpus));
    return {options.excluded, gpus, options.device_wheels};
  }

  bool wants_kernels() const { return options.kernels || (baseline && baseline->has_kernels()); }

  const AuditOptions& options;
  std::vector<Requirement> requirements;
  Strings provided;
  Strings ignored;
  std::optional<Version> driver;
  std::set<Version> named;
  std::vector<Version> required;
  std::optional<Baseline> baseline;
};

void choose_targets(Audit& audit, const Questions& questions) {
  std::set<Version> gpus = questions.named;
  if (questions.options.gpus.empty()) {
    bool for_arm = false;
    for (const Library& library : audit.package.libraries) {
      if (const auto arch = Arch::from_folder(library.variant)) gpus.insert(arch->capability);
      for_arm = for_arm || library.facts.machine == "aarch64";
    }
    for (const Version gpu : kJetsonGpus) {
      if (!for_arm && !gpus.contains(gpu)) audit.unlikely.push_back(gpu);
    }
    gpus.insert(std::begin(kListedGpus), std::end(kListedGpus));
    for (const std::string& gpu : questions.baseline ? questions.baseline->gpus() : Strings{}) {
      gpus.insert(Arch::from_folder(gpu)->capability);
    }
  }
  for (const Version gpu : gpus)
    audit.targets.push_back({.gpu = gpu, .driver = questions.driver, .simulated = true});
  audit.targets.emplace_back();
}

void add_totals(Audit& audit, const std::vector<Module>& modules) {
  audit.least_driver = least_driver_of(modules);
  DeviceCode all;
  for (const Library& library : audit.package.libraries) {
    audit.least_glibc = std::max(audit.least_glibc, least_glibc(library));
    const std::vector<Container>& containers = library.facts.code.containers;
    all.containers.insert(all.containers.end(), containers.begin(), containers.end());
  }
  audit.images = group_images(all);
  audit.waste = find_waste(audit.package, modules);
}

void add(std::vector<Problem>& problems, const std::vector<Problem>& more) {
  problems.insert(problems.end(), more.begin(), more.end());
}

void find_problems(Audit& audit, const std::vector<Module>& modules, const Questions& questions) {
  const Package& package = audit.package;
  std::vector<Problem>& problems = audit.problems;
  add(problems, package.problems);
  if (package.libraries.empty()) {
    problems.push_back(
        {"no-libraries", Severity::kWarning,
         package.excluded.empty()
             ? "There is no shared library or device code in it."
             : "There is no shared library or device code in it that --exclude leaves."});
  }
  add(problems, check_files(package, modules));
  if (package.wheel) add(problems, check_tags(package, *package.wheel));
  for (const Module& module : modules) add(problems, check_clashes(module));
  add(problems, check_kernels(audit, questions.required));
  if (questions.baseline) {
    // A file that cannot be read was not compared.
    for (Problem& problem : problems) {
      if (!is_of_unusable_file(problem)) problem.severity = Severity::kWarning;
    }
    Json now = audit_json(audit);
    now["gpus"] = Json::array();
    for (size_t index = 0; index < audit.targets.size(); ++index) {
      if (audit.is_shown(index)) now["gpus"].push_back(audit.targets[index].short_text());
    }
    add(problems, questions.baseline->losses(now, questions.options.excluded));
  }
  add(problems, check_requirements(package, modules, questions.requirements, questions.options,
                                   questions.driver));
  sort_by_importance(problems);
  const auto ignored = std::stable_partition(
      problems.begin(), problems.end(),
      [&](const Problem& one) { return !contains(questions.ignored, one.code); });
  audit.ignored.assign(ignored, problems.end());
  problems.erase(ignored, problems.end());
}

Audit examine(Package examined, const Questions& questions, const CarryOn& carry_on) {
  Audit audit{std::move(examined)};
  Package& package = audit.package;
  audit.problems = trace_dependencies(package, questions.provided);
  const std::vector<Module> modules = find_modules(package);
  choose_targets(audit, questions);
  audit.used.resize(audit.targets.size());
  for (const Module& module : modules) {
    if (!module.serves_gpus) continue;
    Selection& selection = audit.selections.emplace_back(Selection{module, {}});
    for (const Target& target : audit.targets) {
      std::set<const Library*>& used = audit.used[selection.choices.size()];
      const Choice& choice = selection.choices.emplace_back(choose(package, module, target));
      for (const Library* library : choice.libraries()) {
        used.insert(library);
        used.insert(library->bundled.begin(), library->bundled.end());
      }
    }
  }
  if (questions.wants_kernels()) list_kernels(package.libraries, audit.targets, carry_on);
  add_totals(audit, modules);
  find_problems(audit, modules, questions);
  return audit;
}

}  // namespace

bool Audit::is_shown(size_t target) const {
  return targets[target].gpu && !contains(unlikely, *targets[target].gpu);
}

Audit run_audit(const std::string& path, const AuditOptions& options) {
  const Questions questions(path, options);
  std::optional<Audit> audit;
  open_package(path, questions.interest(), [&](Package package, const CarryOn& carry_on) {
    audit.emplace(examine(std::move(package), questions, carry_on));
  });
  return std::move(*audit);
}

}  // namespace archload::host::audit
