#include "audit/dependencies.hpp"

#include <fmt/core.h>

#include <ranges>
#include <set>

#include "audit/library_names.hpp"
#include "audit/wording.hpp"
#include "cuda/catalog.hpp"
#include "diagnose/diagnosis.hpp"
#include "os/files.hpp"
#include "select/kind.hpp"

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

// Windows itself, the driver, Python, and the C++ runtime that Python and PyTorch ask for.
const Strings kOnEveryWindows{
    "api-ms-win-*",  "ext-ms-*",     "kernel32.dll", "kernelbase.dll", "ntdll.dll",
    "user32.dll",    "gdi32.dll",    "advapi32.dll", "shell32.dll",    "shlwapi.dll",
    "ole32.dll",     "oleaut32.dll", "ws2_32.dll",   "wsock32.dll",    "mswsock.dll",
    "bcrypt*.dll",   "ncrypt.dll",   "crypt32.dll",  "secur32.dll",    "dbghelp.dll",
    "imagehlp.dll",  "psapi.dll",    "version.dll",  "winmm.dll",      "iphlpapi.dll",
    "userenv.dll",   "setupapi.dll", "cfgmgr32.dll", "rpcrt4.dll",     "comdlg32.dll",
    "comctl32.dll",  "powrprof.dll", "wintrust.dll", "winhttp.dll",    "pdh.dll",
    "opengl32.dll",  "d3d*.dll",     "dxgi.dll",     "msvcrt.dll",     "ucrtbase.dll",
    "nvml.dll",      "nvcuvid.dll",  "nvapi64.dll",  "python3*.dll",   "vcruntime140*.dll",
    "msvcp140*.dll", "vcomp140.dll", "concrt140.dll"};

// Importing PyTorch loads these.
bool comes_with_torch(const std::string& soname) {
  return is_cuda_library(soname) || soname == "libgomp.so.1";
}

// A library that the loader would not find by itself, and those that need it.
struct Gap {
  std::set<std::string> needed_by;
  std::set<std::string> folders;  // where their RPATHs lead
};

class Tracer {
 public:
  Tracer(Package& package, const Strings& provided) : package_(package), provided_(provided) {
    for (const Library& library : package.libraries) {
      by_lower_name_.emplace(lowercase(os::file_name(library.path)), &library);
      by_soname_.emplace(library.facts.linkage.soname, &library);
      by_soname_.emplace(os::file_name(library.path), &library);
    }
  }

  std::vector<Problem> run() {
    std::map<const Library*, std::map<std::string, Gap>> gaps_by_start;
    std::set<const Library*> dependencies;
    for (Library& library : package_.libraries) {
      gaps_by_start[&library] =
          library.facts.format == Format::kPe ? trace_imports(library) : trace(library);
      dependencies.insert(library.bundled.begin(), library.bundled.end());
    }
    // A dependency is judged as it is really loaded: with the RPATH of whatever needs it.
    const bool has_cuda = std::ranges::any_of(package_.libraries, &Library::has_device_code);
    std::map<std::string, Gap> gaps;
    for (const auto& [start, own_gaps] : gaps_by_start) {
      if (dependencies.contains(start) && !contains(start->bundled, start)) continue;
      // Beside CUDA builds, one for other GPUs is optional, and its users have its runtime.
      if (has_cuda && start->facts.code.other_platform != OtherPlatform::kNone) continue;
      for (const auto& [soname, own] : own_gaps) {
        Gap& gap = gaps[soname];
        gap.needed_by.insert(own.needed_by.begin(), own.needed_by.end());
        gap.folders.insert(own.folders.begin(), own.folders.end());
      }
    }
    for (const auto& [soname, gap] : gaps) {
      if (std::optional<Problem> problem = judge_gap(soname, gap)) problems_.push_back(*problem);
    }
    return std::move(problems_);
  }

 private:
  std::map<std::string, Gap> trace(Library& start) {
    const DependencyChain chain =
        PackageSystem(package_, Format::kElf).dependencies_of(start.path, start.facts.linkage, {});
    if (const std::string library = unlisted_library(start.facts.linkage, chain);
        !library.empty()) {
      const Judgement fault = describe_unlisted("needs", library);
      problems_.push_back({verdict_name(fault.verdict), Severity::kError,
                           fmt::format("{} {}. {}", start.shown, fault.detail, fault.remedy)});
    }
    std::map<std::string, Gap> gaps;
    bool needs_torch = false;
    for (const Dependency& dependency : chain | std::views::drop(1)) {
      const std::string& soname = dependency.soname;
      needs_torch |= contains(Strings{"libtorch.so", "libtorch_cpu.so", "libc10.so"}, soname);
      const Library* needer = package_.find(chain[dependency.needed_by].path);
      if (dependency.path.empty() && needer != nullptr) {
        start.external.push_back(soname);
        gaps[soname] = {{needer->shown},
                        {dependency.folders_tried.begin(), dependency.folders_tried.end()}};
      } else if (const Library* found = package_.find(dependency.path)) {
        append_unique(start.bundled, found);
        const Strings& needed = found->facts.linkage.needed;
        if (contains(needed, chain[0].soname)) append_unique<const Library*>(start.bundled, &start);
      }
    }
    if (needs_torch)
      std::erase_if(gaps, [](const auto& gap) { return comes_with_torch(gap.first); });
    return gaps;
  }

  // Any DLL of the package counts, since Python code tells Windows which folders to search.
  std::map<std::string, Gap> trace_imports(Library& start) const {
    std::map<std::string, Gap> gaps;
    bool needs_torch = false;
    for (size_t next = 0; next <= start.bundled.size(); ++next) {
      const Library& needer = next == 0 ? start : *start.bundled[next - 1];
      for (const std::string& import : needer.facts.linkage.needed) {
        needs_torch |= is_provided(import, with_frameworks({}));
        if (const Library* found = dll_for(import, needer)) {
          append_unique(start.bundled, found);
        } else if (!contains(start.external, import)) {
          start.external.push_back(import);
          gaps[import] = {{needer.shown}, {}};
        }
      }
    }
    std::erase_if(gaps, [&](const auto& gap) {
      const std::string lower = lowercase(gap.first);
      return os::matches_any(kOnEveryWindows, lower) || os::matches_any(provided_, lower) ||
             is_excluded(gap.first, package_.excluded) || (needs_torch && comes_with_torch(lower));
    });
    return gaps;
  }

  const Library* dll_for(const std::string& import, const Library& needer) const {
    const Library* found = nullptr;
    const auto [first, last] = by_lower_name_.equal_range(lowercase(import));
    for (auto each = first; each != last; ++each) {
      found = each->second;
      if (os::parent_path(found->path) == os::parent_path(needer.path)) break;
    }
    return found;
  }

  std::optional<Problem> judge_gap(const std::string& name, const Gap& gap) const {
    const bool is_nvidias = is_cuda_library(name) || linux_name_of(name) == "libcuda.so.1";
    const std::string soname = is_nvidias ? linux_name_of(name) : name;
    if (os::matches_any(provided_, name)) return std::nullopt;
    if (os::matches_any(kOnEveryMachine, soname) || os::matches_any(provided_, soname))
      return std::nullopt;
    const std::string needed = fmt::format("{} is needed by {}", name,
                                           some_of({gap.needed_by.begin(), gap.needed_by.end()}));
    if (package_.wheel && package_.wheel->is_conda && !package_.wheel->requirements.empty()) {
      return std::nullopt;  // its dependencies' names do not tell what they hold
    }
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
    const auto found = by_soname_.find(soname);
    return found == by_soname_.end() ? nullptr : found->second;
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
  std::string other_package_among(const std::set<std::string>& folders) const {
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
  std::multimap<std::string, const Library*> by_lower_name_;
  std::map<std::string, const Library*> by_soname_;
  std::vector<Problem> problems_;
};

}  // namespace

LibraryFacts PackageSystem::read(const std::string& path, Depth depth) const {
  const Library* library = package_.find(path);
  if (library == nullptr && depth == Depth::kEverything &&
      is_excluded(package_.shown(path), package_.excluded)) {
    LibraryFacts excluded;
    excluded.defect = {Verdict::kDisabled, "is excluded"};
    return excluded;
  }
  if (library == nullptr) return Bundle::read(path, depth);
  const LibraryFacts& facts = library->facts;
  if (depth == Depth::kEverything) return facts;
  LibraryFacts part;
  part.format = facts.format;
  part.defect = facts.defect;
  part.machine = facts.machine;
  part.linkage = facts.linkage;
  return part;
}

// Without a wheel's tag, any processor is as good as another.
std::string PackageSystem::machine_for(const LibraryFacts& facts) const {
  const bool tagged = package_.wheel && !package_.wheel->machine.empty();
  return tagged ? package_.wheel->machine : facts.machine;
}

// A folder's RPATH may lead to its neighbours on disk. A wheel has none.
bool PackageSystem::holds(const std::string& path) const {
  return package_.is_alias(path) ||
         ((!package_.wheel || package_.shown(path) != path) && Bundle::holds(path));
}

bool is_on_every_machine(const std::string& soname) {
  return os::matches_any(kOnEveryMachine, soname) ||
         os::matches_any(kOnEveryWindows, lowercase(soname)) ||
         linux_name_of(soname) == "libcuda.so.1";
}

std::vector<Problem> trace_dependencies(Package& package, const Strings& provided) {
  return Tracer(package, provided).run();
}

}  // namespace archload::host::audit
