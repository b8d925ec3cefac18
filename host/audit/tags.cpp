#include "audit/tags.hpp"

#include <fmt/core.h>

#include <functional>

#include "audit/minimums.hpp"
#include "audit/wording.hpp"
#include "cuda/catalog.hpp"
#include "os/files.hpp"
#include "select/foreign.hpp"

namespace archload::host::audit {
namespace {

using Problems = std::vector<Problem>;

// The newest C++ runtime on every system that a manylinux tag covers, as auditwheel's policy has
// it.
struct CxxRuntime {
  Version glibc;
  const char* glibcxx;
  const char* cxxabi;
};
constexpr CxxRuntime kCxxRuntimes[] = {
    {{2, 5}, "3.4.8", "1.3.1"},    {{2, 12}, "3.4.13", "1.3.3"},  {{2, 17}, "3.4.19", "1.3.7"},
    {{2, 24}, "3.4.22", "1.3.10"}, {{2, 28}, "3.4.24", "1.3.11"}, {{2, 31}, "3.4.28", "1.3.12"},
    {{2, 34}, "3.4.29", "1.3.13"}, {{2, 38}, "3.4.30", "1.3.13"}, {{2, 41}, "3.4.33", "1.3.15"}};

// These must match the kernel module, or the rest of the process.
const Strings kOnlyFromTheMachine{"libcuda.so*",     "libnvidia-ml.so*", "libnvidia-ptxjit*",
                                  "nvcuda.dll",      "nvml.dll",         "libc.so.6",
                                  "libpthread.so.0", "libdl.so.2",       "ld-linux*",
                                  "libpython3*",     "python3*.dll"};

Strings libraries_where(const Package& package, const std::function<bool(const Library&)>& holds) {
  Strings names;
  for (const Library& library : package.libraries) {
    if (library.is_linked() && !library.facts.defect && holds(library))
      names.push_back(library.shown);
  }
  return names;
}

void report(Problems& problems, const char* code, Severity severity, const std::string& claim,
            const Strings& libraries) {
  if (libraries.empty()) return;
  problems.push_back({code, severity, fmt::format("{}: {}.", claim, some_of(libraries))});
}

void check_platform(const Package& package, const Wheel& wheel, Problems& problems) {
  if (wheel.platform == "any") {
    report(problems, "no-platform-tag", Severity::kWarning,
           "The wheel installs on any platform, and holds libraries",
           libraries_where(package, [](const Library&) { return true; }));
  }
  if (wheel.format != Format::kOther) {
    report(problems, "wrong-system", Severity::kError,
           fmt::format("The tag {} is not for the system of these", wheel.platform),
           libraries_where(package,
                           [&](const Library& one) { return one.facts.format != wheel.format; }));
  }
  std::map<std::string, Strings> other_machines;
  for (const Library& library : package.libraries) {
    if (!library.facts.defect && !wheel.machine.empty() && !library.facts.machine.empty() &&
        library.facts.machine != wheel.machine) {
      other_machines[library.facts.machine].push_back(library.shown);
    }
  }
  for (const auto& [machine, libraries] : other_machines) {
    report(problems, "wrong-cpu", Severity::kError,
           fmt::format("The wheel is for {}, and holds code for {}", wheel.machine, machine),
           libraries);
  }
}

void check_libc(const Package& package, const Wheel& wheel, Problems& problems) {
  const bool for_musl = wheel.platform.starts_with("musllinux");
  const auto needs_other_libc = [&](const Library& library) {
    return std::ranges::any_of(library.facts.linkage.needed, [&](const std::string& soname) {
      return for_musl ? soname == "libc.so.6" : wheel.glibc && soname.starts_with("libc.musl-");
    });
  };
  report(
      problems, "wrong-libc", Severity::kError,
      fmt::format("The tag is {}, and {} is needed", wheel.platform, for_musl ? "glibc" : "musl"),
      libraries_where(package, needs_other_libc));
  if (!wheel.glibc) return;

  // CentOS 7 on Arm had that version of one symbol, and auditwheel allows it.
  const bool has_2_18 = wheel.machine == "aarch64" && wheel.glibc == Version{2, 17};
  const Version promised = has_2_18 ? Version{2, 18} : *wheel.glibc;
  Version needed;
  const Strings too_new = libraries_where(package, [&](const Library& library) {
    needed = std::max(needed, least_glibc(library).value_or(needed));
    return least_glibc(library) > promised;
  });
  report(problems, "glibc-above-tag", Severity::kError,
         fmt::format("The tag {} promises glibc {}, and {} is needed", wheel.platform,
                     wheel.glibc->text(), needed.text()),
         too_new);
}

void check_cxx_runtime(const Package& package, const Wheel& wheel, Problems& problems) {
  // A tag between two rows gets the later one, so that a doubt is never an error.
  const auto* runtime = std::ranges::find_if(
      kCxxRuntimes, [&](const CxxRuntime& each) { return each.glibc >= wheel.glibc; });
  if (!wheel.glibc || runtime == std::end(kCxxRuntimes)) return;
  for (const auto& [prefix, promised] :
       {std::pair{"GLIBCXX_", runtime->glibcxx}, {"CXXABI_", runtime->cxxabi}}) {
    Strings versions;
    Strings too_new;
    for (const Library& library : package.libraries) {
      for (const VersionNeed& need : library.facts.linkage.version_needs) {
        // A bundled copy has another name, or is among the package's own.
        if (need.library != "libstdc++.so.6" || !contains(library.external, need.library)) continue;
        if (parse_dotted(newest_version({need.version}, prefix)) <= parse_dotted(promised))
          continue;
        versions.push_back(need.version);
        if (too_new.empty() || too_new.back() != library.shown) too_new.push_back(library.shown);
      }
    }
    if (too_new.empty()) continue;
    report(problems, "libstdcxx-above-tag", Severity::kError,
           fmt::format("The tag {0} promises {1}{2}, and {1}{3} is needed", wheel.platform, prefix,
                       promised, newest_version(versions, prefix)),
           too_new);
    return;  // one library holds both
  }
}

// "cp312" or "cp313t" for a module that only that Python imports, "abi3", "abi3t", or empty.
std::string abi_of(const Library& library) {
  const Strings parts = split(os::file_name(library.shown), ".");
  const Strings tag = split(parts.size() > 2 ? parts[parts.size() - 2] : "", "-");
  if (tag[0] == "cpython" && tag.size() > 1) return "cp" + tag[1];
  return tag[0].starts_with("abi3") || (tag[0].starts_with("cp3") && tag.size() > 1) ? tag[0] : "";
}

std::string module_path_of(const Library& library) {
  return os::join_path(os::parent_path(library.shown), split(os::file_name(library.shown), ".")[0]);
}

// `abi` is one of the wheel's. "none" promises as much as "abi3" unless it names one Python.
bool imports_under(const std::string& own, const std::string& abi, const Wheel& wheel) {
  if (own.empty() || own == abi || own == "abi3t") return true;
  if (own == "abi3") return !abi.ends_with('t');  // a free-threaded Python needs abi3t
  return abi == "none" && wheel.pythons == Strings{own};
}

void check_python(const Package& package, const Wheel& wheel, Problems& problems) {
  std::map<std::string, std::vector<const Library*>> builds;
  for (const Library& library : package.libraries)
    builds[module_path_of(library)].push_back(&library);
  for (const std::string& abi : wheel.abis) {
    Strings unfit;
    bool for_one_python = false;
    for (const auto& [module, files] : builds) {
      if (std::ranges::any_of(files,
                              [&](auto* one) { return imports_under(abi_of(*one), abi, wheel); }) ||
          !defines_python_module(files[0]->path, "*")) {
        continue;
      }
      for (const Library* file : files) unfit.push_back(file->shown);
      // Builds for several Pythons in one wheel are a choice, which no tag can express.
      for_one_python = for_one_python || files.size() == 1 || abi.starts_with("cp");
    }
    report(problems, "python-tag-mismatch", for_one_python ? Severity::kError : Severity::kWarning,
           fmt::format("The tags {}-{} let the wheel install on Pythons that cannot import these",
                       join(wheel.pythons, "."), abi),
           unfit);
  }
}

void check_bundled(const Package& package, Problems& problems) {
  const auto must_not_ship = [](const Library& library) {
    const std::string name = original_soname(lowercase(os::file_name(library.shown)));
    // The toolkit's own wheels hold stubs to link against, where nothing loads them.
    return os::matches_any(kOnlyFromTheMachine, name) &&
           !contains(split(library.shown, "/"), "stubs");
  };
  report(
      problems, "bundled-system-library", Severity::kError,
      "The driver, glibc and Python must come from the user's machine, and the wheel holds its own",
      libraries_where(package, must_not_ship));
}

}  // namespace

std::vector<Problem> check_tags(const Package& package, const Wheel& wheel) {
  Problems problems;
  check_platform(package, wheel, problems);
  check_libc(package, wheel, problems);
  if (wheel.is_conda) return problems;  // which brings its own C++ runtime and Python
  check_cxx_runtime(package, wheel, problems);
  check_python(package, wheel, problems);
  check_bundled(package, problems);
  return problems;
}

}  // namespace archload::host::audit
