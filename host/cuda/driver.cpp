#include "cuda/driver.hpp"

#include <atomic>

#include "base/log.hpp"
#include "binary/library_facts.hpp"
#include "cuda/catalog.hpp"
#include "os/files.hpp"
#include "os/loader.hpp"

namespace archload::host {
namespace {

// Takes the library as the driver if it is a real one, and otherwise records why not.
bool adopt(const Found& library, Driver& driver) {
  const std::string& path = library.path;
  if (library.via != "already-loaded") {
    const LibraryFacts facts = read_library(path, Depth::kLinkage);
    if (facts.defect) driver.unloadable.push_back(path + " " + facts.defect->detail);
    if (!facts.loadable_here()) return false;
  }
  // Never opened, since a stub shadows the real driver for as long as it is.
  if (is_stub_library(path)) {
    driver.stubs.push_back(path);
    return false;
  }
  try {
    os::SharedLibrary handle(path);
    auto* get_version = handle.function<int(int*)>("cuDriverGetVersion");
    int number = 0;
    const int result = get_version != nullptr ? get_version(&number) : -1;
    if (result == kStubLibrary) {
      driver.stubs.push_back(path);
    } else if (result != 0) {
      driver.unloadable.push_back(path + " does not report a CUDA version");
    } else {
      handle.keep();
      driver.handle = handle;
      driver.library = library;
      driver.version = Version::from_cuda_number(number);
    }
  } catch (const os::LoaderError& error) {
    driver.unloadable.push_back(path + " does not load: " + error.what());
  }
  return driver.version.has_value();
}

std::string explain_absence(const Driver& driver) {
  if (!driver.unloadable.empty()) {
    return fmt::format("the NVIDIA driver {}. Repair or reinstall the driver.",
                       printable(driver.unloadable[0]));
  }
  if (!driver.stubs.empty()) {
    return fmt::format("there is no NVIDIA driver, only the toolkit's stub at {}. {}",
                       printable(driver.stubs[0]), kInstallDriver);
  }
  return fmt::format("there is no NVIDIA driver ({} was not found). {}", kDriverSoname,
                     kInstallDriver);
}

Driver find_driver() {
  Driver driver;
  if (const std::optional<std::string> loaded = os::loaded_library_path(kDriverSoname)) {
    // Whatever is loaded under that soname is what every plugin will get.
    if (adopt({*loaded, "already-loaded"}, driver)) return driver;
    driver.problem =
        driver.stubs.empty()
            ? explain_absence(driver)
            : fmt::format(
                  "this process has already loaded the toolkit's stub driver {}, which hides "
                  "any real one. Take its folder off LD_LIBRARY_PATH and the RPATH.",
                  printable(*loaded));
    return driver;
  }
  for (const Found& folder : driver_folders()) {
    const std::string path = os::join_path(folder.path, kDriverSoname);
    if (os::identify(path) && adopt({path, folder.via}, driver)) return driver;
  }
  driver.problem = explain_absence(driver);
  return driver;
}

}  // namespace

bool Driver::is_compat() const {
  return library && (library->via == "compat" ||
                     os::real_path(library->path).find("compat/") != std::string::npos);
}

const Driver& driver() {
  static const Driver* const found = new Driver(find_driver());
  // Logged outside the initialiser, whose lock a sink must not be called under.
  static std::atomic<bool> logged{false};
  if (!logged.exchange(true)) {
    for (const std::string& stub : found->stubs) log_debug("skipped the stub driver {}", stub);
    log_debug("driver: {}", found->library ? found->library->path : found->problem);
  }
  return *found;
}

bool make_driver_global() {
  const std::optional<Found>& library = driver().library;
  if (!library) return false;
  os::SharedLibrary(library->path, os::SharedLibrary::Scope::kGlobal).keep();
  return true;
}

bool is_stub_library(const std::string& path) {
  const LibraryFacts facts = read_library(path, Depth::kLinkage);
  return facts.loadable_here() && facts.linkage.needed.empty();
}

}  // namespace archload::host
