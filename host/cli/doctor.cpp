#include <archload/plugin.h>

#include "base/error.hpp"
#include "cli/checkup.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/problems.hpp"
#include "cuda/devices.hpp"
#include "cuda/driver.hpp"
#include "cuda/libraries.hpp"
#include "dependencies/system.hpp"
#include "os/files.hpp"
#include "os/process.hpp"

namespace archload::host::cli {
namespace {

constexpr const char* kLibraries[] = {"cudart", "nvrtc", "nvJitLink", "nvvm", "cublas"};

constexpr const char* kVariables[] = {"ARCHLOAD_PATH",
                                      "ARCHLOAD_VARIANT",
                                      "ARCHLOAD_PRECISE",
                                      "ARCHLOAD_STRICT",
                                      "ARCHLOAD_REQUIRE_OPS",
                                      "ARCHLOAD_DISABLE",
                                      "ARCHLOAD_DISABLE_PDL",
                                      "ARCHLOAD_JIT",
                                      "ARCHLOAD_CACHE",
                                      "ARCHLOAD_LOG",
                                      "CUDA_VISIBLE_DEVICES",
                                      "CUDA_FORCE_PTX_JIT",
                                      "CUDA_DISABLE_PTX_JIT",
                                      "NCCL_HOME",
                                      "CUDNN_PATH",
                                      "GLIBC_TUNABLES",
                                      "CUDA_HOME",
                                      "CUDA_PATH",
                                      os::kLibraryPathVariable,
                                      "LD_PRELOAD",
                                      "VIRTUAL_ENV",
                                      "CONDA_PREFIX",
                                      "ARCHLOAD_CACHE_LIMIT",
                                      "ARCHLOAD_PYTHON",
                                      "CXX",
                                      "CUDACXX",
                                      "CUDAHOSTCXX"};

void check_host(Checkup& checkup) {
  const std::string root = default_root();
  checkup.json["version"] = ARCHLOAD_VERSION_TEXT;
  checkup.json["system"] = os::system_description();
  checkup.json["default_root"] = root;
  checkup.lines = {
      fmt::format("archload {} (plugin ABI {})", ARCHLOAD_VERSION_TEXT, ARCHLOAD_ABI_VERSION),
      "System: " + os::system_description(),
      "Default root: " + root + (os::is_folder(root) ? "" : " (does not exist)")};
}

void check_driver(Checkup& checkup) {
  const Driver& found = driver();
  checkup.json["driver"] = nullptr;
  if (found.library && found.version) {
    const std::string file = os::file_name(os::real_path(found.library->path));
    checkup.json["driver"] = {{"path", found.library->path},
                              {"found_via", found.library->via},
                              {"file", file},
                              {"cuda", found.version->text()},
                              {"compat", found.is_compat()}};
    checkup.lines.push_back(fmt::format("Driver: {} ({}, via {}), for CUDA {}", found.library->path,
                                        file, found.library->via, found.version->text()));
  } else {
    checkup.lines.emplace_back("Driver: none");
    // A machine without a driver is healthy: it uses the CPU.
    const bool broken = !found.stubs.empty() || !found.broken.empty();
    checkup.problems.push_back({found.stubs.empty() ? "no-driver" : "stub-driver",
                                broken ? Severity::kError : Severity::kWarning, found.problem});
    return;
  }
  for (const std::string& stub : found.stubs) {
    checkup.problems.push_back(
        {"stub-driver", Severity::kWarning,
         fmt::format(
             "{} is the toolkit's stub. archload skips it, but other programs will not: take "
             "its folder off LD_LIBRARY_PATH.",
             stub)});
  }
  for (const BrokenDriver& broken : found.broken) {
    checkup.problems.push_back({"broken-driver", Severity::kWarning,
                                fmt::format("{} {}. It was skipped.", broken.path, broken.detail)});
  }
}

void check_devices(Checkup& checkup) {
  const Gpus gpus = visible_gpus(Ask::kCuda);
  Json& devices = checkup.json["devices"] = Json::array();
  checkup.lines.emplace_back(gpus.visible.empty() ? "Devices: none, so plugins use the CPU"
                                                  : "Devices:");
  for (const Gpu& gpu : gpus.visible) {
    checkup.lines.push_back(fmt::format("  cuda:{}  {}, capability {}", devices.size(), gpu.name,
                                        gpu.capability.text()));
    devices.push_back(
        {{"index", devices.size()}, {"name", gpu.name}, {"capability", gpu.capability.text()}});
  }
  if (gpus.cuda_error == kNoDevice) {
    checkup.problems.push_back({"no-device", Severity::kWarning, gpus.problem});
  } else if (gpus.cuda_error != 0) {
    checkup.problems.push_back({"cuda-cannot-start", Severity::kError, gpus.problem});
  }
}

void check_libraries(Checkup& checkup, const Strings& site_packages) {
  Json& libraries = checkup.json["libraries"] = Json::array();
  checkup.lines.emplace_back("CUDA libraries:");
  for (const std::string name : kLibraries) {
    const LibrarySearch search = find_cuda_library({name, 0, site_packages});
    const Found found = search.found.value_or(Found{});
    libraries.push_back({{"name", name},
                         {"path", string_or_null(found.path)},
                         {"found_via", string_or_null(found.via)}});
    checkup.lines.push_back(
        fmt::format("  {:<10} {}", name,
                    search.found ? found.path + " (via " + found.via + ")" : search.problem));
    if (name == "nvrtc" && search.found && !builtins_beside(found.path)) {
      checkup.problems.push_back(
          {"nvrtc-builtins", Severity::kWarning,
           found.path + " has no nvrtc-builtins beside it, and cannot compile. Reinstall NVRTC."});
    }
  }
}

// They are for testing a build, and easy to leave set.
void check_image_switches(Checkup& checkup) {
  const ImageSwitches switches = image_switches();
  for (const auto& [setting, effect] :
       {std::pair{switches.against_sass,
                  "ignores SASS, and only variants with PTX can serve a GPU"},
        {switches.against_ptx, "compiles no PTX, and only variants with SASS can serve a GPU"}}) {
    if (setting.empty()) continue;
    checkup.problems.push_back(
        {"bad-environment", Severity::kWarning,
         fmt::format("With {}, the driver {}. Unset it unless that is meant.", setting, effect)});
  }
}

void check_environment(Checkup& checkup) {
  Json& variables = checkup.json["environment"] = Json::object();
  checkup.lines.emplace_back("Environment:");
  for (const char* name : kVariables) {
    if (const std::optional<std::string> value = os::find_environment(name)) {
      variables[name] = *value;
      checkup.lines.push_back(fmt::format("  {}={}", name, *value));
    }
  }
  if (variables.empty()) checkup.lines.back() += " nothing that matters is set";
  for (const std::string& name : os::environment_names()) {
    const std::string meant =
        closest_spelling(name, {std::begin(kVariables), std::end(kVariables)});
    if (meant == name || !meant.starts_with("ARCHLOAD_")) continue;
    checkup.problems.push_back({"bad-environment", Severity::kWarning,
                                fmt::format("{} has no effect. Did you mean {}?", name, meant)});
  }
  try {
    const Request request = make_request("doctor", {});
    for (const std::string& note : request.notes) {
      checkup.problems.push_back({"bad-environment", Severity::kWarning, note});
    }
    for (const std::string& root : request.override_roots) {
      if (os::is_folder(root)) continue;
      checkup.problems.push_back({"bad-environment", Severity::kWarning,
                                  "ARCHLOAD_PATH names " + root + ", which is not a folder."});
    }
  } catch (const HostError& error) {
    checkup.problems.push_back({"bad-environment", Severity::kError, error.what()});
  }
}

}  // namespace

int doctor(const Strings& site_packages, bool json) {
  Checkup checkup;
  check_host(checkup);
  check_driver(checkup);
  check_devices(checkup);
  check_libraries(checkup, site_packages);
  check_compilers(checkup, site_packages);
  check_cache(checkup);
  check_environment(checkup);
  check_image_switches(checkup);
  if (json) {
    checkup.json["problems"] = problems_json(checkup.problems);
    print_json(checkup.json);
  } else {
    for (const std::string& line : checkup.lines) print_line("{}", line);
    print_problems(checkup.problems);
    print_line("To see whether the installed packages run on this GPU: archload check");
  }
  return has_error(checkup.problems) ? kNo : kYes;
}

}  // namespace archload::host::cli
