#include "select/diagnosis.hpp"

#include <fmt/core.h>

#include "cuda/catalog.hpp"
#include "cuda/driver.hpp"
#include "cuda/libraries.hpp"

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

// "needs", or "needs /path/liba.so, which needs" for a dependency's dependency.
std::string needs(const DependencyChain& chain, size_t index) {
  return index == 0 ? "needs" : fmt::format("needs {}, which needs", chain[index].path);
}

std::string remedy_for_missing(const std::string& soname) {
  if (soname == kDriverSoname) return kInstallDriver;
  const std::string wheel = wheel_for(soname);
  if (wheel.empty()) return "Install it, or add its folder to LD_LIBRARY_PATH.";
  return fmt::format("Run `pip install {}`, or set CUDA_HOME to a CUDA {} toolkit.", wheel,
                     cuda_major_of(soname));
}

Judgement describe_missing(const DependencyChain& chain, const Dependency& dependency) {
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
          "Reinstall that library."};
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
  return {Verdict::kLoadFailed,
          fmt::format("{} version {} of {}, which {} lacks", needs_text, lacking[0],
                      provider.soname, provider.path),
          "Install a newer release of that library."};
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

}  // namespace

std::optional<Judgement> diagnose(const DependencyChain& chain) {
  for (const Dependency& dependency : chain) {
    if (dependency.missing()) return describe_missing(chain, dependency);
    if (dependency.facts.defect)
      return describe_damaged(chain, dependency, *dependency.facts.defect);
  }
  for (size_t index = 0; index < chain.size(); ++index) {
    if (std::optional<Judgement> too_old = find_too_old(chain, index)) return too_old;
  }
  return std::nullopt;
}

std::optional<Judgement> find_truncated(const DependencyChain& chain) {
  for (const Dependency& dependency : chain) {
    const std::optional<Judgement>& defect = dependency.facts.defect;
    if (defect && defect->verdict == Verdict::kTruncated) {
      return describe_damaged(chain, dependency, *defect);
    }
  }
  return std::nullopt;
}

}  // namespace archload::host
