#include "audit/choice.hpp"

#include <set>

#include "audit/dependencies.hpp"
#include "os/files.hpp"
#include "select/examine.hpp"
#include "select/foreign.hpp"
#include "select/selection.hpp"

namespace archload::host::audit {
namespace {

// The package without the libraries of other modules.
class ModuleSystem : public PackageSystem {
 public:
  ModuleSystem(const Package& package, const Module& module)
      : PackageSystem(package, module.format()), package_(package), module_(module) {}

  Strings list(const std::string& folder, std::string*) const override {
    std::set<std::string> names;
    for (const std::string& prefix : {module_.name, "lib" + module_.name, {"sm"}, {"generic"}}) {
      for (const std::string& name : package_.entries_starting(folder, prefix)) {
        const Library* library =
            is_library_file_name(name) ? package_.find(os::join_path(folder, name)) : nullptr;
        if (library == nullptr || contains(module_.libraries, library)) names.insert(name);
      }
    }
    return {names.begin(), names.end()};
  }

  LibraryFacts read(const std::string& path, Depth depth) const override {
    LibraryFacts facts = PackageSystem::read(path, depth);
    // No host of ours chooses such a file, so all its code counts.
    const Library& first = *module_.libraries[0];
    if (depth == Depth::kEverything && path == first.path && module_.libraries.size() == 1 &&
        !module_.is_plugin() && !module_.has_variants()) {
      facts.code = first.code();
    }
    return facts;
  }

 private:
  const Package& package_;
  const Module& module_;
};

// For what is not a shared library.
Judgement judge_other_file(const Library& file, const Target& target) {
  std::optional<Judgement> refusal =
      file.facts.defect ? file.facts.defect : file.facts.damage_from_editing();
  if (!refusal && target.gpu) refusal = check_gpu_code(file.facts, file.code(), "", target);
  return refusal.value_or(Judgement{Verdict::kOk});
}

bool lacks_cuda(const Library& library) {
  const std::optional<Manifest>& manifest = library.facts.manifest;
  return manifest && manifest->abi_is_served() && !manifest->cuda && !library.has_device_code();
}

Report report_for(const Package& package, const Module& module, const Target& target) {
  const Request request{.name = module.name, .roots = {module.root}};
  const ModuleSystem system(package, module);
  if (!package.single_file && (module.libraries.size() > 1 || module.has_variants())) {
    Report report = select(request, *module.kind, system, target, Mode::kPredict);
    if (!report.candidates.empty() || module.has_variants()) return report;
  }
  // There is nothing to choose from, so its name need not be one that a search would find.
  Candidate only{module.libraries[0]->path};
  PlainLibraries any_library;
  only.judgement = try_candidate(only, request, module.is_plugin() ? *module.kind : any_library,
                                 system, {&target, 1}, Mode::kPredict);
  return {.candidates = {only}};
}

Strings ops_not_served(const Module& module, const Report& report) {
  std::set<std::string> names;
  for (const Library* library : module.libraries) {
    if (!library->facts.manifest) continue;
    for (const Schema& op : library->facts.manifest->ops) names.insert(op.name);
  }
  for (const Candidate* candidate : report.in_use()) {
    for (const std::string& op : candidate->ops) names.erase(op);
  }
  return {names.begin(), names.end()};
}

}  // namespace

std::vector<const Library*> Choice::libraries() const {
  std::vector<const Library*> all;
  if (library != nullptr) all.push_back(library);
  for (const Choice& added : later) all.push_back(added.library);
  return all;
}

Choice choose(const Package& package, const Module& module, const Target& target) {
  const auto choice_of = [&](const Library& library) -> Choice {
    return {&library, target.gpu ? coverage_of(code_behind(library), *target.gpu, target.driver)
                                 : Coverage::kUnknown};
  };
  if (const Library& only = *module.libraries[0]; only.kind != FileKind::kLibrary) {
    const Judgement judgement = judge_other_file(only, target);
    return judgement.ok() ? choice_of(only)
                          : Choice{.refusal = only.shown + " " + judgement.detail};
  }
  const Report report = report_for(package, module, target);
  if (const Candidate* chosen = report.chosen()) {
    const Library* library = package.find(chosen->path);
    if (library == nullptr) {
      return {.refusal =
                  package.shown(chosen->path) + " comes first, and " + chosen->judgement.detail};
    }
    Choice choice = choice_of(*library);
    choice.ops = chosen->ops;
    for (const Candidate* candidate : report.in_use()) {
      const Library* later = package.find(candidate->path);
      if (candidate == chosen || later == nullptr) continue;
      Choice& added = choice.later.emplace_back(choice_of(*later));
      added.ops = candidate->ops;
      added.ops_text = report.describe_ops(*candidate);
    }
    if (module.is_plugin() && module.has_variants() && !package.single_file)
      choice.lacking_ops = ops_not_served(module, report);
    return choice;
  }
  Strings refusals;
  for (const Candidate& candidate : report.candidates) {
    refusals.push_back(package.shown(candidate.path) + " " + candidate.judgement.detail);
  }
  return {.refusal = refusals.empty() ? "the search finds no file" : join(refusals, "; ")};
}

Judgement judge_alone(const Module& module, const Library& library) {
  const Request request{.name = module.name};
  const Target cpu;
  if (library.kind != FileKind::kLibrary) return judge_other_file(library, cpu);
  if (std::optional<Judgement> unsound = check_file(library.facts, library.facts.machine)) {
    return *unsound;
  }
  const Candidate file{library.path};
  return module.is_plugin() || module.has_variants()
             ? module.kind->admit(library.facts, file, {request, cpu, {}, module.format()})
             : judge(library.facts, file, {request, cpu});
}

DeviceCode code_behind(const Library& library) {
  DeviceCode code = library.code();
  for (const Library* dependency : library.bundled) {
    if (dependency == &library || !dependency->has_device_code() || dependency->is_nvidias())
      continue;
    const bool is_unread = code.has_section && !code.complete;
    add_bundled_code(code, dependency->path, dependency->code());
    code.complete = code.complete && dependency->code().complete && !is_unread;
    code.has_section = true;
  }
  return code;
}

Coverage own_coverage(const Library& library, const Target& target) {
  if (library.facts.defect || lacks_cuda(library)) return Coverage::kNone;
  return coverage_of(library.code(), *target.gpu, target.driver);
}

Units count_units(const DeviceCode& code, const Target& target, const ImageSwitches& switches) {
  Units units;
  for (const Container& unit : code.containers) {
    if (!unit.counts()) continue;
    units.served += is_served(coverage_of(unit, *target.gpu, target.driver, switches)) ? 1 : 0;
    ++units.total;
  }
  return units;
}

}  // namespace archload::host::audit
