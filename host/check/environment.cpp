#include "check/environment.hpp"

#include "base/error.hpp"
#include "cuda/layouts.hpp"
#include "os/command.hpp"
#include "os/environment.hpp"
#include "os/files.hpp"
#include "os/process.hpp"
#include "os/system.hpp"

namespace archload::host::checking {
namespace {

constexpr const char* kAskPython = os::by_system(
    R"py(python3 -c "import sys; print(sys.prefix, *sys.path, sep='\n')" 2>/dev/null)py",
    R"py(python -X utf8 -c "import sys; print(sys.prefix, *sys.path, sep='\n')" 2>NUL)py");

bool is_environment(const std::string& folder) {
  return os::is_file(os::join_path(folder, "pyvenv.cfg")) ||
         os::is_folder(os::join_path(folder, "conda-meta"));
}

// Those of a Python that is in no environment, by the folder that holds its program.
Strings site_packages_of(const std::string& programs) {
  Strings folders;
  for (const char* layout :
       {"../local/lib/python3*/*-packages", "../lib*/python3*/*-packages", "Lib/site-packages"}) {
    for (const std::string& folder : os::expand_glob(programs, layout)) {
      append_unique(folders, os::real_path(folder));
    }
  }
  return folders;
}

// What a virtual environment made with --system-site-packages sees besides.
Strings inherited_folders(const std::string& folder) {
  constexpr uint64_t kLargestFile = 1 << 20;
  const std::string file = os::join_path(folder, "pyvenv.cfg");
  if (!os::is_file(file)) return {};
  std::string home;
  bool inherits = false;
  try {
    for (const std::string& line : split(os::read_file(file, kLargestFile), "\n")) {
      const Strings sides = split_list(line, "=");
      if (sides.size() != 2) continue;
      if (sides[0] == "home") home = sides[1];
      if (sides[0] == "include-system-site-packages") inherits = lowercase(sides[1]) == "true";
    }
  } catch (const os::UnreadableFile& error) {
    fail(ARCHLOAD_UNUSABLE, "{} {}.", printable(file), error.what());
  }
  return inherits && !home.empty() ? site_packages_of(home) : Strings{};
}

Environment environment_at(const std::string& path) {
  if (!os::is_folder(path)) {
    fail(ARCHLOAD_INVALID_ARGUMENT, "{} {}", printable(path),
         os::is_file(path) ? "is a file, not an environment. For a wheel or a library, use "
                             "`archload audit`; unpack an image first."
                           : "does not exist.");
  }
  const std::string folder = os::real_path(path);
  Environment environment{{folder},
                          !is_environment(folder) && os::is_folder(os::join_path(folder, "usr"))};
  for (const std::string& inherited : inherited_folders(folder)) {
    if (!os::path_below(folder, inherited)) environment.folders.push_back(inherited);
  }
  return environment;
}

// The environment that holds a file or a folder; empty if none does.
std::string environment_above(std::string path) {
  constexpr int kDeepest = 3;  // lib/python3.X/site-packages
  for (int level = 0; level < kDeepest; ++level) {
    path = os::parent_path(path);
    if (is_environment(path)) return path;
  }
  return "";
}

}  // namespace

Environment find_environment(const std::optional<std::string>& path) {
  if (path) return environment_at(*path);
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    const std::string folder = folder_from_environment(variable);
    if (!folder.empty()) return environment_at(folder);
  }
  for (const std::string& name : os::own_module_names()) {
    const std::string own = site_packages_above(name);
    if (own.empty()) continue;
    const std::string above = environment_above(own);
    return environment_at(above.empty() ? own : above);
  }
  // It may be a script or a shim, so only Python itself can tell.
  const Strings places = split_list(os::output_of(kAskPython), "\n");
  if (!places.empty() && is_environment(places[0])) return environment_at(places[0]);
  Environment environment;
  for (const std::string& place : places) {
    if (place.ends_with("-packages") && os::is_folder(place)) {
      append_unique(environment.folders, os::real_path(place));
    }
  }
  if (!environment.folders.empty()) return environment;
  fail(ARCHLOAD_INVALID_ARGUMENT,
       "No environment is active. Activate one, or name its folder: archload check PATH");
}

}  // namespace archload::host::checking
