#include "audit/modules.hpp"

#include <set>

#include "audit/library_names.hpp"
#include "cuda/catalog.hpp"
#include "os/files.hpp"
#include "select/selection.hpp"

namespace archload::host::audit {
namespace {

// A plugin named libfoo keeps its prefix.
std::string name_of(const Package& package, const Library& library) {
  const std::string file = os::file_name(library.path);
  const std::optional<Manifest>& manifest = library.facts.manifest;
  const bool by_manifest =
      manifest && (package.single_file || file.starts_with(manifest->name + "."));
  return by_manifest ? manifest->name : module_name_of(file);
}

std::string root_of(const Package& package, const Library& library) {
  const std::string folder = os::parent_path(library.path);
  return library.variant.empty() || folder == package.folder ? folder : os::parent_path(folder);
}

bool lacks_cuda(const Library& library) {
  const std::optional<Manifest>& manifest = library.facts.manifest;
  return manifest && manifest->abi_is_served() && !manifest->cuda && !library.has_device_code();
}

Judgement judge_library(const Package& package, const Library& library, const Candidate& candidate,
                        const Request& request, const Target& target) {
  // Without a wheel's tag, any processor is as good as another.
  const bool tagged = package.wheel && !package.wheel->machine.empty();
  const std::string& machine = tagged ? package.wheel->machine : library.facts.machine;
  return judge(library.facts, candidate, {request, target, machine});
}

Report report_for(const Package& package, const Module& module, const Target& target) {
  const Request request{.name = module.name,
                        .roots = {module.root},
                        .jit = false,
                        .foreign = !module.is_plugin(),
                        .system_tier = false};
  if (!package.single_file && (module.libraries.size() > 1 || module.has_variants())) {
    Report report = select(request, target, [&](const Candidate& candidate) -> Judgement {
      const Library* library = package.find(candidate.path);
      if (library == nullptr) return {Verdict::kNotALibrary, "is not a shared library"};
      return judge_library(package, *library, candidate, request, target);
    });
    if (!report.candidates.empty() || module.has_variants()) return report;
  }
  // There is nothing to choose from, so its name need not be one that a search would find.
  Candidate only{module.libraries[0]->path};
  only.judgement = judge_library(package, *module.libraries[0], only, request, target);
  return {.candidates = {only}};
}

}  // namespace

bool Module::is_plugin() const {
  return std::any_of(libraries.begin(), libraries.end(),
                     [](const Library* library) { return library->facts.manifest.has_value(); });
}

bool Module::has_variants() const {
  return std::any_of(libraries.begin(), libraries.end(),
                     [](const Library* library) { return !library->variant.empty(); });
}

std::vector<Module> find_modules(const Package& package) {
  std::set<const Library*> dependencies;
  for (const Library& library : package.libraries) {
    if (contains(library.bundled, &library)) continue;  // in a cycle, nobody is merely needed
    dependencies.insert(library.bundled.begin(), library.bundled.end());
  }
  std::map<std::pair<std::string, std::string>, Module> by_place;
  for (const Library& library : package.libraries) {
    const std::string name = name_of(package, library);
    const std::string root = root_of(package, library);
    Module& module = by_place.try_emplace({root, name}, Module{name, root}).first->second;
    module.libraries.push_back(&library);
    const bool for_gpus =
        library.variant.starts_with("sm") || !code_behind(library).containers.empty();
    if (library.facts.manifest || (for_gpus && !dependencies.contains(&library))) {
      module.serves_gpus = true;
    }
  }
  std::vector<Module> modules;
  modules.reserve(by_place.size());
  for (auto& [place, module] : by_place) modules.push_back(std::move(module));
  return modules;
}

Choice choose(const Package& package, const Module& module, const Target& target) {
  const Report report = report_for(package, module, target);
  if (const Candidate* chosen = report.chosen()) {
    const Library* library = package.find(chosen->path);
    return {library, target.gpu ? coverage_of(code_behind(*library), *target.gpu, target.driver)
                                : Coverage::kUnknown};
  }
  Strings refusals;
  for (const Candidate& candidate : report.candidates) {
    refusals.push_back(package.shown(candidate.path) + " " + candidate.judgement.detail);
  }
  return {.refusal = refusals.empty() ? "the search finds no file" : join(refusals, "; ")};
}

DeviceCode code_behind(const Library& library) {
  DeviceCode code = library.facts.code;
  for (const Library* dependency : library.bundled) {
    // NVIDIA's own libraries serve each GPU with only some of their containers.
    if (!dependency->has_device_code() ||
        is_cuda_library(original_soname(os::file_name(dependency->path)))) {
      continue;
    }
    const DeviceCode& more = dependency->facts.code;
    code.complete = more.complete && (code.complete || code.containers.empty());
    code.containers.insert(code.containers.end(), more.containers.begin(), more.containers.end());
  }
  return code;
}

Coverage own_coverage(const Library& library, const Target& target) {
  if (library.facts.defect || lacks_cuda(library)) return Coverage::kNone;
  return coverage_of(library.facts.code, *target.gpu, target.driver);
}

}  // namespace archload::host::audit
