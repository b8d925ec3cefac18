// Where CUDA's libraries and toolkits get installed.
#pragma once

#include <string>
#include <vector>

#include "base/text.hpp"

namespace archload::host {

// A path, and how it was arrived at: "pip", "conda", "CUDA_HOME", ...
struct Found {
  std::string path;
  std::string via;
};

struct LibraryFolder {
  std::string path;
  std::string via;
  int cuda_major = 0;  // of the toolkit's libraries there; 0 if unknown
};

// `named`, then those of the active virtual or conda environment, then the one archload is in.
Strings site_packages_folders(const Strings& named);
// The site-packages folder that holds `path`, or empty.
std::string site_packages_above(const std::string& path);

// CUDA_HOME, CUDA_PATH, the toolkit of each nvcc on PATH, then the usual places.
std::vector<Found> toolkit_roots();

// Pip, conda, the loader's path, then the toolkits.
std::vector<LibraryFolder> cuda_library_folders(const Strings& named_site_packages);

// The loader's path, then the usual system and container folders, then compat folders.
std::vector<Found> driver_folders();

}  // namespace archload::host
