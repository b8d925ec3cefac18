#include "diagnose/diagnosis.hpp"

#include <fmt/core.h>

#include <set>
#include "cuda/catalog.hpp"
#include "cuda/driver.hpp"
#include "cuda/libraries.hpp"
#include "diagnose/pytorch.hpp"
#include "os/files.hpp"
#include "os/links.hpp"
#include "os/loader.hpp"

namespace archload::host {
namespace {

constexpr size_t kVersionsShown = 3;

struct Runtime {
  std::string_view version_prefix;
  const char* name;
  const char* remedy;
};

constexpr const char* kNewerCompilerRuntime =
    "Install a newer one (in conda: libstdcxx-ng), or use a build made with an older compiler.";

constexpr Runtime kRuntimes[] = {
    {"GLIBC_", "glibc", "Use a build made on an older system, or build it on this one."},
    {"GLIBCXX_", "libstdc++", kNewerCompilerRuntime},
    {"CXXABI_", "libstdc++", kNewerCompilerRuntime},
    {"GCC_", "libgcc", kNewerCompilerRuntime}};

constexpr const char* kDebugBuild =
    "It is a debug build, which runs only where Visual Studio is. Use a release build.";
constexpr const char* kRedistributable = "Install Microsoft's Visual C++ Redistributable.";
constexpr const char* kMingwRuntime = "Put MinGW's DLLs beside it, or link it with -static.";

// The first row that matches counts.
constexpr std::pair<const char*, const char*> kMissingRuntimes[] = {
    {"libc.musl*", "It is built for musl. Install its build for glibc."},
    {"libpython*", "Use its build for the Python in use, or link it without libpython."},
    {"python3*.dll", "Load it from Python, and use its build for that version."},
    {"ucrtbased.dll", kDebugBuild},
    {"vcruntime*d.dll", kDebugBuild},
    {"msvcp*d.dll", kDebugBuild},
    {"vcruntime*.dll", kRedistributable},
    {"msvcp*.dll", kRedistributable},
    {"vcomp*.dll", kRedistributable},
    {"libstdc++-6.dll", kMingwRuntime},
    {"libgcc_s_seh-1.dll", kMingwRuntime},
    {"libwinpthread-1.dll", kMingwRuntime}};

bool is_driver(const std::string& soname) { return same_library_name(soname, kDriverSoname); }

// "needs", or "needs /path/liba.so, which needs" for a dependency's dependency.
std::string needs(const DependencyChain& chain, size_t index) {
  return index == 0 ? "needs" : fmt::format("needs {}, which needs", chain[index].path);
}

// The loader's search does not reach every file of the driver's that archload's does.
std::string remedy_for_missing_driver() {
  const Driver& found = driver();
  return found.broken.empty() ? kInstallDriver : "Here, " + found.problem;
}

std::string remedy_for_missing(const std::string& soname) {
  if (is_driver(soname)) return remedy_for_missing_driver();
  for (const auto& [glob, remedy] : kMissingRuntimes) {
    if (os::matches_glob(glob, soname)) return remedy;
  }
  return remedy_for_missing_library(soname);
}

// The loader passes over such a file in silence, and then says that there is none.
std::optional<Judgement> describe_passed_over(const std::string& needs_text,
                                              const Dependency& dependency) {
  for (const std::string& folder : dependency.folders_tried) {
    const std::string path = os::join_path(folder, dependency.soname);
    if (!os::identify(path) && !os::is_link(path)) continue;
    const LibraryFacts facts = read_library(path, Depth::kLinkage);
    const std::string found = fmt::format("{} {}, and {}", needs_text, dependency.soname, path);
    if (facts.defect) {
      return Judgement{Verdict::kMissingLibrary, found + " " + facts.defect->detail,
                       facts.defect->remedy};
    }
    if (facts.machine != native_machine_name()) {
      return Judgement{Verdict::kMissingLibrary, found + " is built for " + facts.machine,
                       fmt::format("Install its {} build.", native_machine_name())};
    }
  }
  return std::nullopt;
}

Judgement describe_missing(const DependencyChain& chain, const Dependency& dependency) {
  if (!is_driver(dependency.soname)) {
    const std::string needs_text = needs(chain, dependency.needed_by);
    if (const auto passed_over = describe_passed_over(needs_text, dependency)) return *passed_over;
  }
  Strings others = other_versions(dependency.soname, dependency.folders_tried);
  others.resize(std::min(others.size(), kVersionsShown));
  return {
      Verdict::kMissingLibrary,
      fmt::format("{} {}, {}", needs(chain, dependency.needed_by), dependency.soname,
                  others.empty() ? "which was not found" : "but found only " + join(others, ", ")),
      remedy_for_missing(dependency.soname)};
}

Judgement describe_damaged(const DependencyChain& chain, const Dependency& dependency,
                           const Judgement& defect) {
  return {defect.verdict == Verdict::kTruncated ? Verdict::kTruncated : Verdict::kLoadFailed,
          fmt::format("{} {}, which {}", needs(chain, dependency.needed_by), dependency.path,
                      defect.detail),
          is_driver(dependency.soname) && !driver().broken.empty() ? driver().broken[0].remedy
                                                                   : "Reinstall that library."};
}

Judgement describe_too_old(const std::string& needs_text, const Dependency& provider,
                           const Strings& lacking) {
  const Strings& defined = provider.facts.linkage.versions_defined;
  for (const Runtime& runtime : kRuntimes) {
    const std::string_view prefix = runtime.version_prefix;
    const auto first = std::find_if(lacking.begin(), lacking.end(), [&](const std::string& name) {
      return name.starts_with(prefix);
    });
    if (first == lacking.end()) continue;
    const std::string newest = newest_version(lacking, prefix);
    return {Verdict::kLibcTooOld,
            fmt::format("{} {} {}, and {} has only {}{}", needs_text, runtime.name,
                        newest.empty() ? *first : std::string(prefix) + newest, provider.path,
                        prefix, newest_version(defined, prefix)),
            runtime.remedy};
  }
  return {
      Verdict::kLoadFailed,
      fmt::format("{} version {} of {}, which {} lacks", needs_text, lacking[0], provider.soname,
                  provider.path),
      os::loaded_library_path(provider.soname)
          ? "That copy is in the process already. Upgrade it, or load a newer one first, as with "
            "LD_PRELOAD."
          : "Install a newer release of that library."};
}

std::optional<Judgement> find_too_old(const DependencyChain& chain, size_t index) {
  for (const Dependency& provider : chain) {
    // The loader only warns about a library that defines no versions at all.
    const Strings& defined = provider.facts.linkage.versions_defined;
    if (defined.empty()) continue;
    Strings lacking;
    for (const VersionNeed& need : chain[index].facts.linkage.version_needs) {
      if (need.library == provider.soname && !contains(defined, need.version)) {
        lacking.push_back(need.version);
      }
    }
    if (!lacking.empty()) return describe_too_old(needs(chain, index), provider, lacking);
  }
  return std::nullopt;
}

Judgement describe_missing_import(const std::string& needs_text, const Dependency& provider,
                                  const std::string& symbol) {
  const char* remedy = "Install the release of that library that it was built with.";
  if (provider.supplier == Supplier::kAlreadyLoaded) {
    remedy = "That copy is in the process already. Upgrade it, or load a newer one first.";
  }
  if (is_driver(provider.soname)) remedy = "Upgrade the NVIDIA driver.";
  return {Verdict::kLoadFailed,
          fmt::format("{} {} from {}, which lacks it", needs_text, os::demangled(symbol),
                      provider.path),
          remedy};
}

std::optional<Judgement> find_unlisted(const DependencyChain& chain) {
  // A library that was not read may bring it in.
  const bool all_read = std::ranges::none_of(chain, [](const Dependency& one) {
    return one.supplier == Supplier::kUnknown ||
           (one.supplier == Supplier::kProvided && !is_driver(one.soname));
  });
  for (size_t index = 0; all_read && index < chain.size(); ++index) {
    const std::string library = unlisted_library(chain[index].facts.linkage, chain);
    if (!library.empty() && !os::loaded_library_path(library)) {
      return describe_unlisted(needs(chain, index), library);
    }
  }
  return std::nullopt;
}

}  // namespace

Judgement describe_unlisted(const std::string& needs_text, const std::string& library) {
  return {Verdict::kLoadFailed,
          fmt::format("{} a version of {} without listing that library, for which glibc ends the "
                      "process",
                      needs_text, library),
          "Build it again, and rename a dependency only with `patchelf --replace-needed`."};
}

std::optional<Judgement> diagnose(const DependencyChain& chain) {
  if (std::optional<Judgement> mismatch = blame_pytorch_for_library(chain)) return mismatch;
  for (const Dependency& dependency : chain) {
    if (dependency.missing()) return describe_missing(chain, dependency);
    if (dependency.facts.defect)
      return describe_damaged(chain, dependency, *dependency.facts.defect);
    if (const std::optional<Judgement> damage = dependency.facts.damage_from_editing()) {
      Judgement judgement = describe_damaged(chain, dependency, *damage);
      judgement.remedy = damage->remedy;
      return judgement;
    }
  }
  for (size_t index = 0; index < chain.size(); ++index) {
    if (std::optional<Judgement> too_old = find_too_old(chain, index)) return too_old;
  }
  if (std::optional<Judgement> unlisted = find_unlisted(chain)) return unlisted;
  return find_missing_import(chain, Providers::kPreloaded);
}

std::optional<Judgement> find_missing_import(const DependencyChain& chain, Providers which) {
  for (const Dependency& provider : chain) {
    if (format_by_name(provider.soname) != Format::kPe || provider.path.empty()) continue;
    if (which == Providers::kPreloaded && !provider.needs_preloading()) continue;
    std::set<std::string> exported;
    for (DynamicSymbol& symbol : read_dynamic_symbols(provider.path)) {
      exported.insert(std::move(symbol.name));
    }
    for (size_t index = 0; index < chain.size() && !provider.facts.defect; ++index) {
      if (!chain[index].needs(provider)) continue;
      for (const std::string& symbol : read_imports(chain[index].path, provider.soname)) {
        if (!exported.contains(symbol))
          return describe_missing_import(needs(chain, index), provider, symbol);
      }
    }
  }
  return std::nullopt;
}

std::optional<Judgement> find_harmful(const DependencyChain& chain) {
  for (const Dependency& dependency : chain) {
    // Windows would take a driver from beside the file, and Wine keeps what a failed load brought.
    if (kNativeFormat == Format::kPe && dependency.missing()) return diagnose(chain);
    const std::optional<Judgement>& defect = dependency.facts.defect;
    if (defect && defect->verdict == Verdict::kTruncated) {
      return describe_damaged(chain, dependency, *defect);
    }
  }
  // The loader stops at a missing library first, and names it.
  if (std::ranges::none_of(chain, &Dependency::missing)) {
    if (std::optional<Judgement> unlisted = find_unlisted(chain)) return unlisted;
  }
  return find_missing_import(chain, Providers::kPreloaded);
}

}  // namespace archload::host
