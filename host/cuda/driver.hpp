// Finding and loading the driver's library. None of this initialises CUDA.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/version.hpp"
#include "cuda/layouts.hpp"
#include "os/shared_library.hpp"
#include "os/system.hpp"

namespace archload::host {

// The driver API's numbers.
inline constexpr int kStubLibrary = 34;
inline constexpr int kNoDevice = 100;

inline constexpr const char* kInstallDriver =
    os::by_system("Install NVIDIA's driver; in a container, start it with GPU access (--gpus all).",
                  "Install NVIDIA's driver, which puts it in System32.");

// A file of the driver's name that cannot serve.
struct BrokenDriver {
  std::string path;
  std::string detail;  // follows the path: "is empty"
  std::string remedy;
};

struct Driver {
  std::optional<Found> library;
  std::optional<Version> version;    // the newest CUDA that it runs; none if it is unusable
  std::string problem;               // why it is unusable, and the remedy
  Strings stubs;                     // skipped on the way
  std::vector<BrokenDriver> broken;  // skipped too
  std::optional<os::SharedLibrary> handle;

  bool is_compat() const { return library && is_compat_driver(library->path); }
};

// Searched for once, then loaded for the life of the process.
const Driver& driver();

// Returns the driver API's error number.
template <class... Args>
int call_driver(const char* name, Args... args) {
  constexpr int kNotFound = 500;
  const std::optional<os::SharedLibrary>& handle = driver().handle;
  auto* function = handle ? handle->function<int(Args...)>(name) : nullptr;
  return function != nullptr ? function(args...) : kNotFound;
}

// A driver of the system's own that the one in use keeps from being loaded, if there is one.
std::optional<std::string> hidden_driver();

// For a plugin that uses the driver's symbols without linking it. False if there is no driver.
bool make_driver_global();

// NVIDIA's link-time stubs need no other library. Real ones need at least libc.
bool is_stub_library(const std::string& path);
// What a toolkit's stubs folder holds is for linking only, under any name that leads to it.
bool is_in_stubs_folder(const std::string& path);

}  // namespace archload::host
