#include "diagnose/refusals.hpp"

#include <fmt/core.h>

#include "cuda/catalog.hpp"
#include "cuda/driver.hpp"
#include "cuda/libraries.hpp"
#include "diagnose/diagnosis.hpp"
#include "diagnose/pytorch.hpp"
#include "diagnose/symbols.hpp"
#include "os/files.hpp"

namespace archload::host {
namespace {

struct KnownSymbol {
  std::string_view start;
  const char* remedy;
};

constexpr const char* kOtherPython =
    "It is Python's: load the file from Python, and use its build for that version.";
constexpr const char* kDeviceLink =
    "It was compiled with -rdc, and lacks the device link: link it with nvcc, or set CMake's "
    "CUDA_RESOLVE_DEVICE_SYMBOLS.";
constexpr const char* kSanitizer =
    "It was built with a sanitizer: build the program with the same, or rebuild it without.";
constexpr const char* kLinkedAsC = "It is the C++ runtime's: link the file with g++, not gcc.";

constexpr KnownSymbol kKnownSymbols[] = {{"Py", kOtherPython},
                                         {"_Py", kOtherPython},
                                         {"__cudaRegisterLinkedBinary", kDeviceLink},
                                         {"fatbinData", kDeviceLink},
                                         {"__fatbinwrap", kDeviceLink},
                                         {"__asan_", kSanitizer},
                                         {"__tsan_", kSanitizer},
                                         {"__ubsan_", kSanitizer},
                                         {"__gxx_personality", kLinkedAsC},
                                         {"_ZTVN10__cxxabiv1", kLinkedAsC}};

// The loader names a file by its path or by its soname.
const Dependency* find_file(const DependencyChain& chain, const std::string& path) {
  const bool by_path = contains(os::comparable(path), '/') && os::identify(path);
  const auto found = std::find_if(chain.begin(), chain.end(), [&](const Dependency& library) {
    return by_path ? os::identify(library.path) == os::identify(path)
                   : library.soname == path && !library.path.empty();
  });
  return found == chain.end() ? nullptr : &*found;
}

// The library that a symbol's version names, or else the one of NVIDIA's that it is named after.
const Dependency* expected_provider(const DependencyChain& chain, const Dependency& user,
                                    const os::LoaderError& error) {
  for (const VersionNeed& need : user.facts.linkage.version_needs) {
    for (const Dependency& library : chain) {
      if (need.version == error.symbol_version && need.library == library.soname) return &library;
    }
  }
  const std::string symbol = lowercase(error.symbol);
  const Dependency* best = nullptr;
  for (const Dependency& library : chain) {
    const std::string name = short_name_of(library.soname);
    const std::string start = lowercase(name == "cudart" ? "cuda" : name);
    if (&library == &user || !is_cuda_library(library.soname)) continue;
    if (!symbol.starts_with(start) && !symbol.starts_with("__" + start)) continue;
    // cublasLtCreate is cuBLASLt's, not cuBLAS's.
    if (best == nullptr || library.soname.size() > best->soname.size()) best = &library;
  }
  return best;
}

std::string remedy_for_old_copy(const Dependency& provider, const std::string& symbol,
                                const Strings& site_packages) {
  for (const LibraryFolder& folder : cuda_library_folders(site_packages)) {
    const std::optional<Found> copy = find_soname(provider.soname, {folder});
    if (!copy || !defines_symbol(copy->path, symbol)) continue;
    return fmt::format(
        "The copy in use, {}, lacks it, and {} has it: load that one first, as with LD_PRELOAD.",
        provider.path, copy->path);
  }
  return fmt::format("{} is from an older {}release than it was built with: upgrade it.",
                     provider.path, is_cuda_library(provider.soname) ? "CUDA " : "");
}

std::optional<std::string> remedy_for_namesake(const DependencyChain& chain, const Dependency& user,
                                               const std::string& symbol) {
  for (const Dependency& library : chain) {
    if (&library == &user) continue;
    const std::optional<Namesake> namesake = find_namesake(library.path, symbol);
    if (!namesake) continue;
    if (namesake->string_abi) {
      return fmt::format("Rebuild it with -D_GLIBCXX_USE_CXX11_ABI={}, as {} was built.",
                         *namesake->string_abi, library.path);
    }
    return fmt::format("{} has {} instead: rebuild it against that release.", library.path,
                       namesake->signature);
  }
  return std::nullopt;
}

std::string remedy_for_symbol(const DependencyChain& chain, const Dependency& user,
                              const os::LoaderError& error, const Strings& site_packages) {
  if (is_driver_symbol(error.symbol)) {
    return driver().version ? "The driver lacks that function: upgrade the NVIDIA driver."
                            : "It is the driver's, and " + driver().problem;
  }
  for (const KnownSymbol& known : kKnownSymbols) {
    if (error.symbol.starts_with(known.start)) return known.remedy;
  }
  const Dependency* provider = expected_provider(chain, user, error);
  if (provider != nullptr && !provider->path.empty()) {
    return remedy_for_old_copy(*provider, error.symbol, site_packages);
  }
  return remedy_for_namesake(chain, user, error.symbol).value_or(error.remedy);
}

}  // namespace

bool is_driver_symbol(const std::string& symbol) {
  return symbol.size() > 2 && symbol.starts_with("cu") && symbol[2] >= 'A' && symbol[2] <= 'Z';
}

Judgement explain_refusal(const DependencyChain& chain, const os::LoaderError& error,
                          const Strings& site_packages) {
  if (const std::optional<Judgement> cause = diagnose(chain)) return *cause;
  if (error.refusal == os::Refusal::kMissingFile && error.file != chain[0].path) {
    const char* start = error.file.empty() ? "cannot be loaded, as " : "needs ";
    return {Verdict::kMissingLibrary, start + std::string(error.what()), error.remedy};
  }
  const Dependency* const named = find_file(chain, error.file);
  const Dependency& refused = named != nullptr ? *named : chain[0];
  const bool is_first = error.file.empty() || error.file == chain[0].path || named == chain.data();
  Judgement judgement{
      Verdict::kLoadFailed,
      fmt::format("{}was refused by the system loader: {}",
                  is_first ? "" : fmt::format("needs {}, which ", named ? named->path : error.file),
                  error.reason),
      error.remedy};
  if (error.refusal != os::Refusal::kMissingSymbol) return judgement;
  if (error.symbol.empty()) return find_missing_import(chain, Providers::kAll).value_or(judgement);

  if (std::optional<Judgement> cause = blame_pytorch_for_symbol(chain, error.symbol)) {
    if (!is_first) cause->detail = fmt::format("needs {}, which {}", error.file, cause->detail);
    return *cause;
  }
  if (const std::string spelt = os::demangled(error.symbol); spelt != error.symbol) {
    judgement.detail += ", that is " + spelt;
  }
  judgement.remedy = remedy_for_symbol(chain, refused, error, site_packages);
  return judgement;
}

}  // namespace archload::host
