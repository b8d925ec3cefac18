// NVIDIA's libraries by name: which CUDA version a soname belongs to, and which wheel holds it.
#pragma once

#include <string>
#include <string_view>

#include "os/system.hpp"

namespace archload::host {

inline constexpr const char* kDriverSoname = os::by_system("libcuda.so.1", "nvcuda.dll");
inline constexpr const char* kNvmlSoname = os::by_system("libnvidia-ml.so.1", "nvml.dll");

// A variable that names where one family of libraries is installed.
struct LibraryHome {
  const char* variable;
  const char* family;  // how their short names start
};
inline constexpr LibraryHome kLibraryHomes[] = {{"NCCL_HOME", "nccl"}, {"CUDNN_PATH", "cudnn"}};

// Without the hash that bundling adds: "libcudart.so.12" for "libcudart-0a1b2c3d.so.12".
std::string original_soname(const std::string& soname);

// What a DLL would be named on Linux: "libcudart.so.12" for "cudart64_12.dll", and "libc10.so" for
// "c10.dll". Any other name stays as it is. What follows takes the names of both systems.
std::string linux_name_of(std::string_view name);

// "cudart" for "libcudart.so.13"; empty for a name of another form.
std::string short_name_of(std::string_view name);

// libNAME.so or NAME.dll, as this system has it.
std::string unnumbered_file(const std::string& short_name);

// The right spelling of a short name typed in any case; an unknown name stays as it is.
std::string canonical_short_name(std::string_view typed);

bool is_cuda_library(std::string_view soname);

// 0 if the soname doesn't tell.
int cuda_major_of(std::string_view name);

// Whether it is released with the toolkit, as cuBLAS is and cuDNN is not.
bool is_toolkit_library(std::string_view soname);

// The PyPI package that holds the soname; empty if unknown.
std::string wheel_for(std::string_view soname);

// How to get a library, NVIDIA's or not, that is nowhere.
std::string remedy_for_missing_library(std::string_view soname);

}  // namespace archload::host
