#include "load/native_library.hpp"

#include "base/log.hpp"
#include "cuda/catalog.hpp"
#include "cuda/driver.hpp"
#include "cuda/libraries.hpp"
#include "select/diagnosis.hpp"

namespace archload::host {
namespace {

constexpr std::string_view kUndefinedSymbol = "undefined symbol: ";

// A failure is left for the load that follows, which may still succeed without this file.
void try_preload(const std::string& path, const std::string& via) {
  try {
    os::SharedLibrary(path).keep();
    log_debug("loaded {} ({})", printable(path), via);
  } catch (const os::LoaderError& error) {
    log_debug("could not load {} ({}): {}", printable(path), via, printable(error.what()));
  }
}

void preload_depth_first(const DependencyChain& chain, size_t index, std::vector<bool>& visited) {
  if (visited[index]) return;
  visited[index] = true;
  const Dependency& library = chain[index];
  for (size_t next = 0; next < chain.size(); ++next) {
    if (contains(library.facts.linkage.needed, chain[next].soname)) {
      preload_depth_first(chain, next, visited);
    }
  }
  if (short_name_of(library.soname) == "nvrtc" && !library.path.empty()) {
    if (const auto builtins = builtins_beside(library.path)) try_preload(*builtins, "beside NVRTC");
  }
  if (library.needs_preloading()) try_preload(library.path, library.via);
}

std::string undefined_symbol_in(const std::string& loader_words) {
  const size_t at = loader_words.rfind(kUndefinedSymbol);
  if (at == std::string::npos) return "";
  return split(loader_words.substr(at + kUndefinedSymbol.size()), ", ")[0];
}

bool is_driver_symbol(const std::string& symbol) {
  return symbol.size() > 2 && symbol.starts_with("cu") && symbol[2] >= 'A' && symbol[2] <= 'Z';
}

std::string remedy_for_symbol(const std::string& symbol, const DependencyChain& chain) {
  if (symbol.empty()) return "";
  if (is_driver_symbol(symbol)) {
    return driver().version ? "The driver lacks that function: upgrade the NVIDIA driver."
                            : "It is the driver's, and " + driver().problem;
  }
  for (const Dependency& library : chain) {
    const std::string name = short_name_of(library.soname);
    const std::string prefix = lowercase(name == "cudart" ? "cuda" : name);
    if (is_cuda_library(library.soname) && lowercase(symbol).find(prefix) != std::string::npos) {
      return fmt::format("{} is from an older CUDA release than the plugin: upgrade it.",
                         library.path);
    }
  }
  return "Link the plugin to the library that defines it, or install the version it was built "
         "with.";
}

os::SharedLibrary open_with_driver_retry(const std::string& path) {
  try {
    return os::SharedLibrary(path);
  } catch (const os::LoaderError& error) {
    if (!is_driver_symbol(undefined_symbol_in(error.what())) || !make_driver_global()) throw;
    log_debug("{} uses the driver without linking it; trying again", printable(path));
    return os::SharedLibrary(path);
  }
}

}  // namespace

std::optional<Judgement> preload_dependencies(const std::string& path, const Linkage& linkage,
                                              const Strings& site_packages) {
  const DependencyChain chain =
      resolve_dependencies(path, linkage, {.site_packages = site_packages, .skip_loaded = true});
  if (std::optional<Judgement> truncated = find_truncated(chain)) return truncated;
  std::vector<bool> visited(chain.size());
  preload_depth_first(chain, 0, visited);
  return std::nullopt;
}

Judgement explain_loader_error(const std::string& path, const Linkage& linkage,
                               const Strings& site_packages, const std::string& loader_words) {
  const DependencyChain chain = resolve_dependencies(path, linkage, {site_packages});
  if (const std::optional<Judgement> cause = diagnose(chain)) return *cause;
  const std::string words =
      loader_words.starts_with(path + ": ") ? loader_words.substr(path.size() + 2) : loader_words;
  if (words.find("cannot open shared object file") != std::string::npos) {
    return {Verdict::kMissingLibrary, "needs " + words,
            "Put its folder on LD_LIBRARY_PATH before the process starts."};
  }
  return {Verdict::kLoadFailed, "was refused by the system loader: " + words,
          words.find("failed to map segment") != std::string::npos
              ? "Move it to a file system that is not mounted noexec, and check the memory limit."
              : remedy_for_symbol(undefined_symbol_in(words), chain)};
}

LoadResult load_library(const std::string& path, const Linkage& linkage,
                        const Strings& site_packages) {
  if (const auto failure = preload_dependencies(path, linkage, site_packages)) {
    return {std::nullopt, *failure};
  }
  try {
    os::SharedLibrary library = open_with_driver_retry(path);
    library.keep();
    return {library, {}};
  } catch (const os::LoaderError& error) {
    return {std::nullopt, explain_loader_error(path, linkage, site_packages, error.what())};
  }
}

}  // namespace archload::host
