// NVIDIA's libraries by name: which CUDA version a soname belongs to, and which wheel holds it.
#pragma once

#include <string>
#include <string_view>

namespace archload::host {

inline constexpr const char* kDriverSoname = "libcuda.so.1";
inline constexpr const char* kNvmlSoname = "libnvidia-ml.so.1";

// A variable that names where one family of libraries is installed.
struct LibraryHome {
  const char* variable;
  const char* family;  // how their short names start
};
inline constexpr LibraryHome kLibraryHomes[] = {{"NCCL_HOME", "nccl"}, {"CUDNN_PATH", "cudnn"}};

// "cudart" for "libcudart.so.13"; empty for a name of another form.
std::string short_name_of(std::string_view soname);

// The right spelling of a short name typed in any case; an unknown name stays as it is.
std::string canonical_short_name(std::string_view typed);

bool is_cuda_library(std::string_view soname);

// 0 if the soname doesn't tell.
int cuda_major_of(std::string_view soname);

// Whether it is released with the toolkit, as cuBLAS is and cuDNN is not.
bool is_toolkit_library(std::string_view soname);

// The PyPI package that holds the soname; empty if unknown.
std::string wheel_for(std::string_view soname);

// How to get a library, NVIDIA's or not, that is nowhere.
std::string remedy_for_missing_library(std::string_view soname);

}  // namespace archload::host
