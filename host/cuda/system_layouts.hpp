// What differs between the systems in where CUDA gets installed. Layouts are globs.
#pragma once

#include <span>
#include <string>

#include "cuda/layouts.hpp"

namespace archload::host {

struct PipLayout {
  const char* pattern;
  int cuda_major;
  bool major_in_name = false;
};

struct SystemLayouts {
  std::span<const PipLayout> pip;
  std::span<const char* const> site_packages;  // under a Python environment
  std::span<const char* const> home;           // under NCCL_HOME and the like
  std::span<const char* const> prefix;         // under a conda prefix or a toolkit's root
};
const SystemLayouts& system_layouts();

// The name of CUDA's runtime library.
std::string runtime_name(int cuda_major);

// The root of the toolkit that has this folder of libraries.
std::string root_above(const std::string& library_folder);

// Where NVIDIA's installers put toolkits, best first. They need not exist.
Strings usual_toolkit_roots();

// Sorts folders that end in a version, as cuda-12.8 and v12.8 do.
Strings newest_first(Strings folders);

}  // namespace archload::host
