#include "audit/modules.hpp"

#include <set>

#include "audit/library_names.hpp"
#include "cuda/catalog.hpp"
#include "os/files.hpp"
#include "select/file_names.hpp"
#include "select/foreign.hpp"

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

std::unique_ptr<Kind> kind_of(const Module& module) {
  if (module.is_plugin()) return std::make_unique<PluginFiles>();
  if (module.libraries[0]->kind != FileKind::kLibrary) return std::make_unique<PlainLibraries>();
  std::vector<Candidate> files;
  files.reserve(module.libraries.size());
  for (const Library* library : module.libraries)
    files.push_back({library->path, library->variant});
  return foreign_kind_of(files, module.format());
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

}  // namespace archload::host::audit
