#include "audit/modules.hpp"

#include <set>

#include "audit/dependencies.hpp"
#include "audit/library_names.hpp"
#include "cuda/catalog.hpp"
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
  if (const std::string folder = os::parent_path(library.shown);
      is_loose(library.kind) && !library.loose_files.empty()) {
    const Strings names = split_list(replace_all(folder, "*", ""), "/");
    return folder == "." || names.empty() ? "kernels" : names.back();
  }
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

// What follows a file's name, less the parts that make builds stand in for each other.
std::string tag_of(const Library& library) {
  if (library.kind != FileKind::kLibrary) return os::file_name(library.shown);
  if (library.facts.manifest) return "";
  const std::string file = original_soname(folded(os::file_name(library.path), library.system()));
  const Strings parts = split(file, ".");
  Strings kept;
  for (size_t index = 1; index < parts.size(); ++index) {
    const std::string& part = parts[index];
    const bool is_cuda_minor =
        parse_number(part) && read_build_name("_" + split(parts[index - 1], "_-").back()).cuda;
    if (!contains(Strings{"so", "dll", "pyd", "cpu", "abi3"}, part) && !part.starts_with("abi3-") &&
        !cuda_of_tag(part) && !is_cuda_minor) {
      kept.push_back(part);
    }
  }
  return join(kept, ".");
}

// Files with different tags are different modules. One without a tag, as for the stable ABI, stands
// in for those of other folders.
std::vector<Module> split_by_tag(const Module& namesakes) {
  std::map<std::string, Module> by_tag;
  std::set<std::string> tagged_folders;
  std::vector<const Library*> untagged;
  for (const Library* library : namesakes.libraries) {
    const std::string tag = tag_of(*library);
    if (tag.empty()) {
      untagged.push_back(library);
      continue;
    }
    Module empty{.name = namesakes.name, .root = namesakes.root, .tag = tag};
    by_tag.try_emplace(tag, std::move(empty)).first->second.libraries.push_back(library);
    if (library->kind == FileKind::kLibrary) tagged_folders.insert(os::parent_path(library->path));
  }
  const bool stands_alone =
      tagged_folders.empty() || std::ranges::any_of(untagged, [&](const Library* library) {
        return tagged_folders.contains(os::parent_path(library->path));
      });
  std::vector<Module> modules;
  if (stands_alone && !untagged.empty())
    modules.push_back({namesakes.name, namesakes.root, untagged});
  for (auto& [tag, module] : by_tag) {
    for (const Library* library : untagged) {
      if (module.libraries[0]->kind == FileKind::kLibrary &&
          !tagged_folders.contains(os::parent_path(library->path))) {
        module.libraries.push_back(library);
      }
    }
    modules.push_back(std::move(module));
  }
  return modules;
}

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

std::unique_ptr<Kind> kind_of(const Module& module) {
  if (module.is_plugin()) return std::make_unique<PluginFiles>();
  if (module.libraries[0]->kind != FileKind::kLibrary) return std::make_unique<PlainLibraries>();
  std::vector<Candidate> files;
  files.reserve(module.libraries.size());
  for (const Library* library : module.libraries)
    files.push_back({library->path, library->variant});
  return foreign_kind_of(files, module.format());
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
    by_place.try_emplace({root, name}, Module{name, root})
        .first->second.libraries.push_back(&library);
  }
  const auto serves_gpus = [&](const Library* library) {
    const bool for_gpus = library->variant.starts_with("sm") || library->has_device_code() ||
                          std::ranges::any_of(library->bundled, [](const Library* dependency) {
                            return dependency->has_device_code() && !dependency->is_nvidias();
                          });
    return library->facts.manifest || (for_gpus && !dependencies.contains(library));
  };
  std::vector<Module> modules;
  for (const auto& [place, namesakes] : by_place) {
    for (Module& module : split_by_tag(namesakes)) {
      module.kind = kind_of(module);
      module.serves_gpus = std::ranges::any_of(module.libraries, serves_gpus);
      modules.push_back(std::move(module));
    }
  }
  return modules;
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
    return choice_of(*library);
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
