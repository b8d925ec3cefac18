#include "load/native_library.hpp"

#include "cuda/catalog.hpp"
#include "cuda/driver.hpp"
#include "cuda/libraries.hpp"
#include "diagnose/diagnosis.hpp"
#include "diagnose/hidden_copies.hpp"
#include "diagnose/refusals.hpp"
#include "diagnose/symbols.hpp"
#include "os/log.hpp"

namespace archload::host {
namespace {

os::SharedLibrary open_with_driver_retry(const std::string& path) {
  try {
    return os::SharedLibrary(path);
  } catch (const os::LoaderError& error) {
    if (!is_driver_symbol(error.symbol) || !make_driver_global()) throw;
    log_debug("{} uses the driver without linking it; trying again", printable(path));
    return os::SharedLibrary(path);
  }
}

// Loads what the system loader would not find, each library after those that it needs. Unless they
// are kept they go again, as the next candidate would otherwise get them in place of its own.
class Preloader {
 public:
  explicit Preloader(const DependencyChain& chain) : chain_(chain), visited_(chain.size()) {
    visit(0);
  }

  void keep() {
    for (os::SharedLibrary& library : loaded_) library.keep();
  }

  // The loader misses a library that could not be loaded ahead, or settles for an older copy. Then
  // the cause is why that one was refused.
  os::LoaderError first_cause(os::LoaderError error) const {
    if (error.file.empty() && kNativeFormat == Format::kPe && !refused_.empty()) {
      error = refused_.front().error;
      if (error.refusal != os::Refusal::kMissingFile) error.file = refused_.front().library->path;
      return error;  // Windows names no file
    }
    for (auto refused = refused_.rbegin(); refused != refused_.rend(); ++refused) {
      const Dependency& library = *refused->library;
      if ((error.refusal == os::Refusal::kMissingFile && error.file == library.soname) ||
          (error.refusal == os::Refusal::kMissingSymbol &&
           defines_symbol(library.path, error.symbol))) {
        error = refused->error;
      }
    }
    return error;
  }

  const os::LoaderError* first_error() const {
    return refused_.empty() ? nullptr : &refused_.front().error;
  }

 private:
  struct Refused {
    const Dependency* library;
    os::LoaderError error;
  };

  void visit(size_t index) {
    if (visited_[index]) return;
    visited_[index] = true;
    const Dependency& library = chain_[index];
    for (size_t next = 0; next < chain_.size(); ++next) {
      if (library.needs(chain_[next])) visit(next);
    }
    if (short_name_of(library.soname) == "nvrtc" && !library.path.empty()) {
      if (const auto builtins = builtins_beside(library.path)) load(*builtins, "beside NVRTC");
    }
    if (!library.needs_preloading()) return;
    // The load that follows may still succeed, with another copy.
    if (const auto error = load(library.path, library.via)) refused_.push_back({&library, *error});
  }

  std::optional<os::LoaderError> load(const std::string& path, const std::string& via) {
    try {
      loaded_.push_back(open_with_driver_retry(path));
      log_debug("loaded {} ({})", printable(path), via);
      return std::nullopt;
    } catch (const os::LoaderError& error) {
      log_debug("could not load {} ({}): {}", printable(path), via, printable(error.what()));
      return error;
    }
  }

  const DependencyChain& chain_;
  std::vector<bool> visited_;
  std::vector<os::SharedLibrary> loaded_;
  std::vector<Refused> refused_;  // a library comes after those that it needs
};

void warn_of_hidden_copies(const DependencyChain& chain) {
  for (const std::string& warning : hidden_copies(chain)) log_warning("{}", warning);
}

DependencyChain chain_to_load(const std::string& path, const Linkage& linkage,
                              const Strings& site_packages) {
  return resolve_dependencies(path, linkage, {.site_packages = site_packages, .skip_loaded = true});
}

Judgement explain(const std::string& path, const Linkage& linkage, Strings site_packages,
                  const os::LoaderError& error) {
  site_packages.push_back(site_packages_above(path));
  return explain_refusal(resolve_dependencies(path, linkage, {site_packages}), error,
                         site_packages);
}

}  // namespace

LoadResult load_library(const std::string& path, const Linkage& linkage,
                        const Strings& site_packages) {
  const DependencyChain chain = chain_to_load(path, linkage, site_packages);
  if (const std::optional<Judgement> harmful = find_harmful(chain)) {
    return {std::nullopt, *harmful};
  }
  Preloader preloader(chain);
  try {
    os::SharedLibrary library = open_with_driver_retry(path);
    library.keep();
    preloader.keep();
    warn_of_hidden_copies(chain);
    return {library, {}};
  } catch (const os::LoaderError& error) {
    return {std::nullopt, explain(path, linkage, site_packages, preloader.first_cause(error))};
  }
}

void preload_dependencies(const std::string& path, const Strings& site_packages) {
  const Linkage linkage = read_library(path, Depth::kLinkage).linkage;
  const DependencyChain chain = chain_to_load(path, linkage, site_packages);
  if (find_harmful(chain)) return;
  Preloader preloader(chain);
  preloader.keep();
  warn_of_hidden_copies(chain);
  if (const os::LoaderError* error = preloader.first_error()) {
    const Judgement cause = explain(path, linkage, site_packages, *error);
    log_warning("{}", printable(fmt::format("{} {}. {}", path, cause.detail, cause.remedy)));
  }
}

}  // namespace archload::host
