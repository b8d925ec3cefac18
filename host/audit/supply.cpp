#include "audit/supply.hpp"

#include <fmt/core.h>

#include <set>

#include "audit/library_names.hpp"
#include "audit/wording.hpp"
#include "cuda/catalog.hpp"
#include "os/files.hpp"

namespace archload::host::audit {
namespace {

// What the manylinux standard lets a wheel take from the system, and what NVIDIA's driver installs.
constexpr const char* kOnEveryMachine[] = {
    "ld-linux*",        "ld64.so.*",           "libc.so.6",           "libc.musl-*",
    "libm.so.6",        "libmvec.so.1",        "libdl.so.2",          "librt.so.1",
    "libpthread.so.0",  "libutil.so.1",        "libresolv.so.2",      "libanl.so.1",
    "libnsl.so.1",      "libgcc_s.so.1",       "libstdc++.so.6",      "libatomic.so.1",
    "libz.so.1",        "libexpat.so.1",       "libX11.so.6",         "libXext.so.6",
    "libXrender.so.1",  "libICE.so.6",         "libSM.so.6",          "libGL.so.1",
    "libglib-2.0.so.0", "libgobject-2.0.so.0", "libgthread-2.0.so.0", "libcuda.so.1",
    "libnvidia-*",      "libnvcuvid.so.1"};

// Importing PyTorch loads these.
bool comes_with_torch(const std::string& soname) {
  return is_cuda_library(soname) || soname == "libgomp.so.1";
}

template <class Globs>
bool matches_any(const Globs& globs, const std::string& name) {
  return std::any_of(std::begin(globs), std::end(globs),
                     [&](const auto& glob) { return os::matches_glob(glob, name); });
}

std::string without_dot_parts(const std::string& path) {
  Strings kept;
  for (const std::string& part : split(path, "/")) {
    if (part == ".." && !kept.empty()) kept.pop_back();
    if (part != ".." && part != "." && !part.empty()) kept.push_back(part);
  }
  return "/" + join(kept, "/");
}

std::string from_origin(const std::string& entry, const Library& library) {
  const size_t slash = entry.find('/');
  return without_dot_parts(os::parent_path(library.path) +
                           (slash == std::string::npos ? "" : entry.substr(slash)));
}

void append_own_folders(Strings& folders, const Strings& entries, const Library& library) {
  for (const std::string& entry : entries) {
    if (follows_origin(entry)) append_unique(folders, from_origin(entry, library));
  }
}

// A library that the loader would not find by itself, and those that need it.
struct Gap {
  Strings needed_by;
  Strings folders;  // where their RPATHs lead
};

class Tracer {
 public:
  Tracer(Package& package, const Strings& provided) : package_(package), provided_(provided) {}

  std::vector<Problem> run() {
    std::map<const Library*, std::map<std::string, Gap>> gaps_by_start;
    std::set<const Library*> dependencies;
    for (Library& library : package_.libraries) {
      gaps_by_start[&library] = trace(library);
      dependencies.insert(library.bundled.begin(), library.bundled.end());
    }
    // A dependency is judged as it is really loaded: with the RPATH of whatever needs it.
    std::map<std::string, Gap> gaps;
    for (const auto& [start, own_gaps] : gaps_by_start) {
      if (dependencies.contains(start) && !contains(start->bundled, start)) continue;
      for (const auto& [soname, own] : own_gaps) {
        Gap& gap = gaps[soname];
        for (const std::string& name : own.needed_by) append_unique(gap.needed_by, name);
        for (const std::string& folder : own.folders) append_unique(gap.folders, folder);
      }
    }
    std::vector<Problem> problems;
    for (const auto& [soname, gap] : gaps) {
      if (std::optional<Problem> problem = judge_gap(soname, gap)) problems.push_back(*problem);
    }
    return problems;
  }

 private:
  // Breadth first, as the loader goes. RPATH is inherited, and RUNPATH is not.
  std::map<std::string, Gap> trace(Library& start) const {
    std::vector<std::pair<const Library*, Strings>> queue{{&start, {}}};
    std::set<std::string> seen;
    std::map<std::string, Gap> gaps;
    for (size_t next = 0; next < queue.size(); ++next) {
      auto [library, inherited] = queue[next];
      const Linkage& linkage = library->facts.linkage;
      Strings folders;
      append_own_folders(folders, linkage.rpath, *library);
      inherited.insert(inherited.begin(), folders.begin(), folders.end());
      folders = linkage.runpath.empty() ? inherited : Strings{};
      append_own_folders(folders, linkage.runpath, *library);

      for (const std::string& soname : linkage.needed) {
        if (!seen.insert(soname).second) continue;
        const std::string path = locate(soname, folders, *library);
        if (path.empty()) {
          start.external.push_back(soname);
          gaps[soname] = {{library->shown}, folders};
        } else if (const Library* found = package_.find(path)) {
          append_unique(start.bundled, found);
          queue.emplace_back(found, inherited);
        }
      }
    }
    if (seen.contains("libtorch.so") || seen.contains("libtorch_cpu.so") ||
        seen.contains("libc10.so")) {
      std::erase_if(gaps, [](const auto& gap) { return comes_with_torch(gap.first); });
    }
    return gaps;
  }

  // A folder's RPATH may lead to its neighbours on disk. A wheel has none.
  std::string locate(const std::string& soname, const Strings& folders, const Library& by) const {
    Strings paths;
    if (follows_origin(soname)) paths.push_back(from_origin(soname, by));
    if (soname.find('/') == std::string::npos) {
      for (const std::string& folder : folders) paths.push_back(os::join_path(folder, soname));
    }
    for (const std::string& path : paths) {
      if ((!package_.wheel || package_.shown(path) != path) && os::is_file(path)) return path;
    }
    return "";
  }

  std::optional<Problem> judge_gap(const std::string& soname, const Gap& gap) const {
    if (matches_any(kOnEveryMachine, soname) || matches_any(provided_, soname)) return std::nullopt;
    const std::string needed = fmt::format("{} is needed by {}", soname, some_of(gap.needed_by));
    if (is_cuda_library(soname)) {
      if (!package_.wheel || is_required(soname) || copy_of(soname) != nullptr) {
        return std::nullopt;
      }
      const std::string wheel = wheel_for(soname);
      return Problem{"undeclared-cuda-library", Severity::kWarning,
                     fmt::format("{}, and the wheel requires no package that holds it. Require {}, "
                                 "or users need CUDA installed.",
                                 needed, wheel.empty() ? "NVIDIA's wheel for it" : wheel)};
    }
    if (const Library* copy = copy_of(soname)) {
      return Problem{"unreachable-library", Severity::kWarning,
                     fmt::format("{}, and no RPATH leads to {}. Add one from $ORIGIN, or load that "
                                 "file first.",
                                 needed, copy->shown)};
    }
    if (is_required(soname)) return std::nullopt;
    if (const std::string other = other_package_among(gap.folders); !other.empty()) {
      return Problem{"library-from-another-wheel", Severity::kWarning,
                     fmt::format("{}, and is expected in {}/, which another wheel must install.",
                                 needed, other)};
    }
    return Problem{"missing-library", Severity::kError,
                   needed +
                       ", and nothing supplies it. Bundle it, or pass --provided if users "
                       "have it."};
  }

  const Library* copy_of(const std::string& soname) const {
    for (const Library& library : package_.libraries) {
      if (library.facts.linkage.soname == soname || os::file_name(library.path) == soname) {
        return &library;
      }
    }
    return nullptr;
  }

  // Whether the wheel requires a package named after it, as apache-tvm-ffi is for libtvm_ffi.so.
  bool is_required(const std::string& soname) const {
    if (!package_.wheel) return false;
    const Strings& required = package_.wheel->requirements;
    if (comes_with_torch(soname) && contains(required, "torch")) return true;
    if (is_cuda_library(soname)) {
      if (is_toolkit_library(soname) && contains(required, "cuda-toolkit")) return true;
      if (!wheel_for(soname).empty()) return contains(required, wheel_for(soname));
    }
    std::string name = normal_package_name(module_name_of(soname));
    // libcudnn_ops is in nvidia-cudnn, and libcutensorMg in cutensor.
    if (is_cuda_library(soname)) name = split(name, "-")[0];
    if (name == "cutensormg") name = "cutensor";
    return std::any_of(required.begin(), required.end(), [&](const std::string& package) {
      return ("-" + package + "-").find("-" + name + "-") != std::string::npos;
    });
  }

  // Of these folders, one in site-packages whose top folder the wheel does not install.
  std::string other_package_among(const Strings& folders) const {
    if (!package_.wheel || package_.wheel->requirements.empty()) return "";
    for (const std::string& folder : folders) {
      const std::string inside = package_.shown(folder);
      const std::string top = os::join_path(package_.folder, split(inside, "/")[0]);
      if (inside != folder && !os::is_folder(top)) return inside;
    }
    return "";
  }

  Package& package_;
  const Strings& provided_;
};

}  // namespace

bool follows_origin(const std::string& entry) {
  const std::string first = split(entry, "/")[0];
  return first == "$ORIGIN" || first == "${ORIGIN}";
}

std::vector<Problem> trace_dependencies(Package& package, const Strings& provided) {
  return Tracer(package, provided).run();
}

}  // namespace archload::host::audit
