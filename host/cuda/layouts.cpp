#include "cuda/layouts.hpp"

#include <set>

#include "cuda/catalog.hpp"
#include "cuda/system_layouts.hpp"
#include "os/environment.hpp"
#include "os/files.hpp"
#include "os/links.hpp"
#include "os/loader.hpp"
#include "os/process.hpp"

namespace archload::host {
namespace {

// Keeps the first of the entries that are one file or folder, and drops those that are nothing.
template <class Entry>
void drop_repeats(std::vector<Entry>& entries) {
  std::set<os::FileIdentity> seen;
  std::vector<Entry> kept;
  for (Entry& entry : entries) {
    const std::optional<os::FileIdentity> identity = os::identify(entry.path);
    if (!identity || seen.contains(*identity)) continue;
    // A folder that serves one family leaves its place further on to the other libraries.
    if constexpr (requires { entry.family; }) {
      if (entry.family.empty()) seen.insert(*identity);
    } else {
      seen.insert(*identity);
    }
    kept.push_back(std::move(entry));
  }
  entries = std::move(kept);
}

// Sonames such as libnvvm.so.4 don't tell the CUDA version, but the runtime beside them does.
int runtime_major(const Strings& folders) {
  for (const std::string& folder : folders) {
    for (int major = 19; major >= 11; --major) {
      if (os::is_file(os::join_path(folder, runtime_name(major)))) return major;
    }
  }
  return 0;
}

void add_prefix(const Found& prefix, std::vector<LibraryFolder>& folders) {
  Strings paths;
  for (const char* layout : system_layouts().prefix) {
    for (const std::string& path : os::expand_glob(prefix.path, layout)) paths.push_back(path);
  }
  const int major = runtime_major(paths);
  for (const std::string& path : paths) folders.push_back({path, prefix.via, major});
}

std::vector<LibraryFolder> loader_folders() {
  const Strings from_variable = os::library_path_folders();
  std::vector<LibraryFolder> folders;
  for (const std::string& folder : os::system_library_folders()) {
    folders.push_back({folder,
                       contains(from_variable, folder) ? os::kLibraryPathVariable : "system",
                       runtime_major({folder})});
  }
  return folders;
}

// A tree of links is a toolkit in its own right. The home of a lone link, such as ~/bin, is not.
void add_toolkits_of(const std::string& nvcc, std::vector<Found>& roots) {
  for (const std::string& name : os::link_chain(nvcc)) {
    const std::string root = os::parent_path(os::parent_path(name));
    if (name == os::real_path(nvcc) ||
        os::is_file(os::join_path(os::parent_path(name), "nvcc.profile"))) {
      roots.push_back({root, "nvcc"});
    }
  }
}

}  // namespace

Strings newest_first(Strings folders) {
  std::ranges::stable_sort(folders, std::greater(), [](const std::string& folder) {
    return parse_dotted(folder.substr(folder.find_last_not_of("0123456789.") + 1));
  });
  return folders;
}

std::string site_packages_above(const std::string& path) {
  for (const std::string_view name : {"/site-packages/", "/dist-packages/"}) {
    const size_t at = os::comparable(path).rfind(name);
    if (at != std::string::npos) return path.substr(0, at + name.size() - 1);
  }
  return "";
}

Strings site_packages_folders(const Strings& named) {
  Strings folders = named;
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    const std::string prefix = folder_from_environment(variable);
    if (prefix.empty()) continue;
    for (const char* layout : system_layouts().site_packages) {
      for (const std::string& path : os::expand_glob(prefix, layout)) append_unique(folders, path);
    }
  }
  // Where `pip install --target` has put NVIDIA's wheels. A relative entry follows the working
  // directory, which is never searched.
  for (const std::string& entry :
       split_list(os::environment("PYTHONPATH"), os::by_system(":", ";"))) {
    if (os::is_absolute(entry) && os::is_folder(os::join_path(entry, "nvidia"))) {
      append_unique(folders, entry);
    }
  }
  for (const std::string& name : os::own_module_names()) {
    append_unique(folders, site_packages_above(name));
  }
  std::erase(folders, "");
  return folders;
}

std::vector<Found> toolkit_roots() {
  std::vector<Found> roots;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    roots.push_back({folder_from_environment(variable), variable});
  }
  for (const std::string& nvcc : os::find_programs("nvcc")) add_toolkits_of(nvcc, roots);
  for (const std::string& root : usual_toolkit_roots()) roots.push_back({root, "toolkit"});
  drop_repeats(roots);
  return roots;
}

std::vector<LibraryFolder> cuda_library_folders(const Strings& named_site_packages) {
  std::vector<LibraryFolder> folders;
  for (const std::string& site_packages : site_packages_folders(named_site_packages)) {
    for (const PipLayout& layout : system_layouts().pip) {
      for (const std::string& path : os::expand_glob(site_packages, layout.pattern)) {
        folders.push_back({path, "pip", layout.cuda_major, layout.major_in_name});
      }
    }
  }
  if (const std::string prefix = folder_from_environment("CONDA_PREFIX"); !prefix.empty()) {
    add_prefix({prefix, "conda"}, folders);
  }
  const std::vector<LibraryFolder> loaders = loader_folders();
  folders.insert(folders.end(), loaders.begin(), loaders.end());
  for (const LibraryHome& home : kLibraryHomes) {
    const std::string root = folder_from_environment(home.variable);
    if (root.empty()) continue;
    for (const char* layout : system_layouts().home) {
      folders.push_back(
          {.path = os::join_path(root, layout), .via = home.variable, .family = home.family});
    }
  }
  for (const Found& root : toolkit_roots()) add_prefix(root, folders);
  // The loader's path leads to a toolkit's runtime, but not to its NVVM or CUPTI.
  for (const LibraryFolder& folder : loaders) {
    if (folder.cuda_major != 0) add_prefix({root_above(folder.path), "toolkit"}, folders);
  }
  drop_repeats(folders);
  return folders;
}

bool is_compat_driver(const std::string& path) {
  const Strings names = os::link_chain(path);
  return std::any_of(names.begin(), names.end(), [](const std::string& name) {
    const std::string folder = os::parent_path(name);
    return folder.ends_with("compat") || os::parent_path(folder).ends_with("/compat");
  });
}

}  // namespace archload::host
