// Where CUDA's libraries and toolkits get installed.
#pragma once

#include <string>
#include <vector>

#include "base/text.hpp"

namespace archload::host {

// A path, and how it was arrived at: "pip", "conda", "CUDA_HOME", ... That is for people to read.
struct Found {
  std::string path;
  std::string via;
};

struct LibraryFolder {
  std::string path;
  std::string via;
  int cuda_major = 0;          // of the toolkit's libraries there; 0 if unknown
  bool major_in_name = false;  // as in cu12/, where it holds for every library
  std::string family{};        // if set, it serves only the libraries whose short names start so
};

// `named`, then those of the active virtual or conda environment, those of PYTHONPATH that hold
// NVIDIA's wheels, and the one that archload is in.
Strings site_packages_folders(const Strings& named);
// The site-packages folder that holds `path`, or empty.
std::string site_packages_above(const std::string& path);

// CUDA_HOME, CUDA_PATH, the toolkit of each nvcc on PATH, then the usual places.
std::vector<Found> toolkit_roots();

// Pip, conda, the loader's path, NCCL_HOME and the like, then the toolkits.
std::vector<LibraryFolder> cuda_library_folders(const Strings& named_site_packages);

// The driver's files, with any link that leads nowhere: those that the loader would try, in its
// order, then those of the usual system and container folders, then those of compat folders. On
// Windows, only the one in System32.
std::vector<Found> driver_files();

// Whether it is a toolkit's forward-compatibility driver, rather than the kernel module's own.
bool is_compat_driver(const std::string& path);

}  // namespace archload::host
