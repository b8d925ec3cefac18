#include "cuda/driver.hpp"

#include <atomic>

#include "binary/library_facts.hpp"
#include "cuda/catalog.hpp"
#include "os/files.hpp"
#include "os/fork_safety.hpp"
#include "os/links.hpp"
#include "os/loader.hpp"
#include "os/log.hpp"

namespace archload::host {
namespace {

constexpr const char* kReinstall = "Repair or reinstall the driver.";

// An image keeps the names that NVIDIA's runtime once mounted the host's driver on.
const char* remedy_for_defect(const std::string& path) {
  const std::optional<os::FileIdentity> file = os::identify(path);
  if (kNativeFormat == Format::kPe || (file && file->size > 0)) return kReinstall;
  return file ? "It is a mount point that nothing was mounted on: start the container with GPU "
                "access (--gpus all, or --runtime nvidia). Outside a container, reinstall the "
                "driver."
              : "It leads to a driver that is gone: run ldconfig, and start a container with GPU "
                "access (--gpus all).";
}

// False for another processor's file too, which the loader passes over without a word.
bool is_sound(const std::string& path, Driver& driver) {
  const LibraryFacts facts = read_library(path, Depth::kLinkage);
  if (facts.defect) driver.broken.push_back({path, facts.defect->detail, remedy_for_defect(path)});
  return facts.loadable_here();
}

// Takes the library as the driver if it is a real one, and otherwise records why not.
bool adopt(const Found& library, Driver& driver) {
  const std::string& path = library.path;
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
      driver.broken.push_back({path, "does not report a CUDA version", kReinstall});
    } else {
      handle.keep();
      driver.handle = handle;
      driver.library = library;
      driver.version = Version::from_cuda_number(number);
    }
  } catch (const os::LoaderError& error) {
    driver.broken.push_back(
        {path, std::string("does not load: ") + error.what(),
         error.refusal == os::Refusal::kMissingSymbol ? kReinstall : error.remedy});
  }
  return driver.version.has_value();
}

std::string explain_absence(const Driver& driver) {
  if (!driver.broken.empty()) {
    const BrokenDriver& first = driver.broken[0];
    return printable(
        fmt::format("the NVIDIA driver {} {}. {}", first.path, first.detail, first.remedy));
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
  for (const Found& file : driver_files()) {
    if (is_sound(file.path, driver) && adopt(file, driver)) return driver;
  }
  driver.problem = explain_absence(driver);
  return driver;
}

}  // namespace

const Driver& driver() {
  static os::Lazy<Driver> searched;
  const Driver& found = searched.get(find_driver);
  // Logged outside the initialiser, whose lock a sink must not be called under.
  static std::atomic<bool> logged{false};
  if (!logged.exchange(true)) {
    for (const std::string& stub : found.stubs) log_debug("skipped the stub driver {}", stub);
    log_debug("driver: {}", found.library ? found.library->path : found.problem);
  }
  return found;
}

std::optional<std::string> hidden_driver() {
  const std::optional<Found>& in_use = driver().library;
  if (!in_use) return std::nullopt;
  for (const Found& file : driver_files()) {
    if (os::identify(file.path) != os::identify(in_use->path) && !is_compat_driver(file.path) &&
        read_library(file.path, Depth::kLinkage).loadable_here() && !is_stub_library(file.path) &&
        !contains(driver().stubs, file.path)) {
      return file.path;
    }
  }
  return std::nullopt;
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

bool is_in_stubs_folder(const std::string& path) {
  const Strings names = os::link_chain(path);
  return std::any_of(names.begin(), names.end(), [](const std::string& name) {
    return os::file_name(os::parent_path(name)) == "stubs";
  });
}

}  // namespace archload::host
