#include "audit/modules.hpp"

#include <set>

#include "audit/dependencies.hpp"
#include "audit/library_names.hpp"
#include "os/files.hpp"
#include "select/examine.hpp"
#include "select/file_names.hpp"
#include "select/foreign.hpp"
#include "select/selection.hpp"

namespace archload::host::audit {
namespace {

bool is_build_name(const std::string& file) {
  const BuildName build = read_build_name(file);
  return build.cuda || build.cpu;
}

// The stems that have several builds, one of them for a CUDA version. libtorch_cpu.so has none.
std::set<std::string> stems_with_cuda_builds(const Package& package) {
  std::map<std::string, std::set<std::string>> files;
  std::set<std::string> stems;
  for (const Library& library : package.libraries) {
    const std::string file = os::file_name(library.path);
    const BuildName build = read_build_name(file);
    files[build.stem].insert(file);
    if (build.cuda) stems.insert(build.stem);
  }
  std::erase_if(stems, [&](const std::string& stem) { return files[stem].size() < 2; });
  return stems;
}

// A plugin named libfoo keeps its prefix. libfoo_cuda128.so and libfoo_cpu.so are both foo.
std::string name_of(const Package& package, const Library& library,
                    const std::set<std::string>& with_cuda_builds) {
  const std::string file = os::file_name(library.path);
  const std::optional<Manifest>& manifest = library.facts.manifest;
  const bool by_manifest =
      manifest &&
      (package.single_file ||
       folded(file, library.system()).starts_with(folded(manifest->name, library.system()) + "."));
  if (by_manifest) return manifest->name;
  const std::string stem = read_build_name(file).stem;
  const bool is_alternative = !manifest && with_cuda_builds.contains(stem) && is_build_name(file);
  return module_name_of(is_alternative ? stem + file.substr(std::min(file.find('.'), file.size()))
                                       : file);
}

std::string root_of(const Package& package, const Library& library) {
  const std::string folder = os::parent_path(library.path);
  return library.variant.empty() || folder == package.folder ? folder : os::parent_path(folder);
}

bool lacks_cuda(const Library& library) {
  const std::optional<Manifest>& manifest = library.facts.manifest;
  return manifest && manifest->abi_is_served() && !manifest->cuda && !library.has_device_code();
}

std::unique_ptr<Kind> kind_of(const Module& module) {
  if (module.is_plugin()) return std::make_unique<PluginFiles>();
  std::vector<Candidate> files;
  files.reserve(module.libraries.size());
  for (const Library* library : module.libraries)
    files.push_back({library->path, library->variant});
  return foreign_kind_of(files, module.format());
}

Report report_for(const Package& package, const Module& module, const Target& target) {
  const Request request{.name = module.name, .roots = {module.root}};
  const PackageSystem system(package, module.format());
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

}  // namespace

Format Module::format() const { return libraries[0]->system(); }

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
  const std::set<std::string> with_cuda_builds = stems_with_cuda_builds(package);
  std::map<std::pair<std::string, std::string>, Module> by_place;
  for (const Library& library : package.libraries) {
    const std::string name = name_of(package, library, with_cuda_builds);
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
  for (auto& [place, module] : by_place) {
    module.kind = kind_of(module);
    modules.push_back(std::move(module));
  }
  return modules;
}

Choice choose(const Package& package, const Module& module, const Target& target) {
  const Report report = report_for(package, module, target);
  if (const Candidate* chosen = report.chosen()) {
    const Library* library = package.find(chosen->path);
    if (library == nullptr) {
      return {.refusal =
                  package.shown(chosen->path) + " comes first, and " + chosen->judgement.detail};
    }
    return {library, target.gpu ? coverage_of(code_behind(*library), *target.gpu, target.driver)
                                : Coverage::kUnknown};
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
  if (std::optional<Judgement> unsound = check_file(library.facts, library.facts.machine)) {
    return *unsound;
  }
  const Candidate file{library.path};
  return module.is_plugin() || module.has_variants()
             ? module.kind->admit(library.facts, file, {request, cpu, {}, module.format()})
             : judge(library.facts, file, {request, cpu});
}

DeviceCode code_behind(const Library& library) {
  DeviceCode code = library.facts.code;
  for (const Library* dependency : library.bundled) {
    add_bundled_code(code, dependency->path, dependency->facts.code);
  }
  return code;
}

Coverage own_coverage(const Library& library, const Target& target) {
  if (library.facts.defect || lacks_cuda(library)) return Coverage::kNone;
  return coverage_of(library.facts.code, *target.gpu, target.driver);
}

Units count_units(const DeviceCode& code, const Target& target) {
  Units units;
  for (const Container& unit : code.containers) {
    if (unit.link_stub || (unit.images.empty() && !unit.has_unknown_entries && !unit.emptied()))
      continue;
    const Coverage coverage = coverage_of({{unit}, true}, *target.gpu, target.driver);
    units.served += coverage == Coverage::kSass || coverage == Coverage::kPtx ? 1 : 0;
    ++units.total;
  }
  return units;
}

}  // namespace archload::host::audit
