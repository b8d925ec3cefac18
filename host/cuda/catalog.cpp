#include "cuda/catalog.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace archload::host {
namespace {

enum class Numbering {
  kCudaMajor,  // libcudart.so.13 is CUDA 13's
  kOneBehind,  // libcufft.so.12 is CUDA 13's
  kFixed,      // the same soname in CUDA 12 and 13
  kSeparate,   // not part of the toolkit
};

struct CatalogEntry {
  std::string_view name;  // a `*` at the end matches any ending
  Numbering numbering;
  std::string_view wheel;
};

constexpr CatalogEntry kCatalog[] = {
    {"cudart", Numbering::kCudaMajor, "nvidia-cuda-runtime"},
    {"nvrtc", Numbering::kCudaMajor, "nvidia-cuda-nvrtc"},
    {"nvrtc-builtins", Numbering::kCudaMajor, "nvidia-cuda-nvrtc"},
    {"nvJitLink", Numbering::kCudaMajor, "nvidia-nvjitlink"},
    {"nvfatbin", Numbering::kCudaMajor, "nvidia-nvfatbin"},
    {"cublas", Numbering::kCudaMajor, "nvidia-cublas"},
    {"cublasLt", Numbering::kCudaMajor, "nvidia-cublas"},
    {"nvblas", Numbering::kCudaMajor, "nvidia-cublas"},
    {"cupti", Numbering::kCudaMajor, "nvidia-cuda-cupti"},
    {"nvjpeg", Numbering::kCudaMajor, "nvidia-nvjpeg"},
    {"npp*", Numbering::kCudaMajor, "nvidia-npp"},
    {"cufft", Numbering::kOneBehind, "nvidia-cufft"},
    {"cufftw", Numbering::kOneBehind, "nvidia-cufft"},
    {"cusolver", Numbering::kOneBehind, "nvidia-cusolver"},
    {"cusolverMg", Numbering::kOneBehind, "nvidia-cusolver"},
    {"nvvm", Numbering::kFixed, ""},
    {"curand", Numbering::kFixed, ""},
    {"cusparse", Numbering::kFixed, ""},
    {"cufile", Numbering::kFixed, ""},
    {"nvToolsExt", Numbering::kFixed, ""},
    {"cudla", Numbering::kFixed, ""},
    {"cudnn*", Numbering::kSeparate, ""},
    {"nccl", Numbering::kSeparate, ""},
    {"cusparseLt", Numbering::kSeparate, ""},
    {"cutensor", Numbering::kSeparate, ""},
    {"cutensorMg", Numbering::kSeparate, ""},
    {"cudss", Numbering::kSeparate, ""},
    {"nvshmem_host", Numbering::kSeparate, ""},
    {"cutensorMp", Numbering::kSeparate, ""},
    {"cublasmp", Numbering::kSeparate, ""},
    {"cufftMp", Numbering::kSeparate, ""},
    {"cusolverMp", Numbering::kSeparate, ""},
    {"mathdx", Numbering::kSeparate, ""},
    {"custatevec", Numbering::kSeparate, ""},
    {"cutensornet", Numbering::kSeparate, ""},
    {"cudensitymat", Numbering::kSeparate, ""},
    {"cupauliprop", Numbering::kSeparate, ""},
    {"custabilizer", Numbering::kSeparate, ""},
    {"nvpl_fftw", Numbering::kSeparate, ""},
};

constexpr const char* kToolkitVariable = os::by_system("CUDA_HOME", "CUDA_PATH");
constexpr std::string_view kPrefix = "lib";
constexpr std::string_view kSuffix = ".so";

const CatalogEntry* find_entry(std::string_view soname) {
  const std::string name = short_name_of(soname);
  for (const CatalogEntry& entry : kCatalog) {
    const bool family = entry.name.ends_with('*');
    if (family ? name.starts_with(entry.name.substr(0, entry.name.size() - 1))
               : name == entry.name) {
      return &entry;
    }
  }
  return nullptr;
}

}  // namespace

std::string original_soname(const std::string& soname) {
  constexpr size_t kHashDigits = 8;
  for (size_t at = 0; at + kHashDigits + 1 < soname.size(); ++at) {
    const size_t end = at + kHashDigits + 1;
    if ((soname[at] == '-' || soname[at] == '.') && soname[end] == '.' &&
        soname.find_first_not_of("0123456789abcdef", at + 1) == end) {
      return soname.substr(0, at) + soname.substr(end);
    }
  }
  return soname;
}

std::string linux_name_of(std::string_view name) {
  if (name.size() < 4 || lowercase(name.substr(name.size() - 4)) != ".dll")
    return std::string(name);
  const std::string stem = lowercase(name.substr(0, name.size() - 4));
  if (stem == "nvcuda") return "libcuda.so.1";
  if (stem == "nvml") return "libnvidia-ml.so.1";
  // cublas64_12, cudart64_110, nvrtc64_120_0, nvJitLink_120_0; but not nvrtc64_120_0.alt
  const size_t digits = std::min(stem.find_first_of("0123456789"), stem.size());
  const std::string library =
      canonical_short_name(join(split_list(stem.substr(0, digits), "_"), "_"));
  if (!is_cuda_library("lib" + library + ".so") || stem.ends_with(".alt"))
    return "lib" + stem + ".so";
  Strings numbers = split_list(stem.substr(digits), "_");
  if (!numbers.empty() && numbers[0] == "64") numbers.erase(numbers.begin());
  const int number = numbers.empty() ? 0 : parse_number(numbers[0]).value_or(0);
  if (number == 0) return "lib" + library + ".so";
  return fmt::format("lib{}.so.{}", library, number < 100 ? number : number / 10);
}

std::string short_name_of(std::string_view name) {
  const std::string soname = linux_name_of(name);
  const size_t end = soname.rfind(kSuffix);
  if (!soname.starts_with(kPrefix) || end == std::string_view::npos) return "";
  return soname.substr(kPrefix.size(), end - kPrefix.size());
}

std::string unnumbered_file(const std::string& short_name) {
  return os::by_system("lib", "") + short_name + os::kLibrarySuffix;
}

std::string canonical_short_name(std::string_view typed) {
  if (lowercase(typed) == "nvml") return "nvidia-ml";
  for (const CatalogEntry& entry : kCatalog) {
    if (lowercase(entry.name) == lowercase(typed)) return std::string(entry.name);
  }
  return std::string(typed);
}

bool is_cuda_library(std::string_view soname) { return find_entry(soname) != nullptr; }

bool is_toolkit_library(std::string_view soname) {
  const CatalogEntry* entry = find_entry(soname);
  return entry != nullptr && entry->numbering != Numbering::kSeparate;
}

int cuda_major_of(std::string_view name) {
  const std::string soname = linux_name_of(name);
  const CatalogEntry* entry = find_entry(soname);
  const size_t at = soname.rfind(".so.");
  if (entry == nullptr || at == std::string_view::npos) return 0;
  const std::vector<int> numbers = parse_dotted(soname.substr(at + 4));
  if (numbers.empty()) return 0;
  if (entry->numbering == Numbering::kCudaMajor) return numbers[0];
  return entry->numbering == Numbering::kOneBehind ? numbers[0] + 1 : 0;
}

std::string wheel_for(std::string_view soname) {
  const int major = cuda_major_of(soname);
  if (major == 0) return "";
  const std::string_view wheel = find_entry(soname)->wheel;
  return major >= 13 ? std::string(wheel) : fmt::format("{}-cu{}", wheel, major);
}

std::string remedy_for_missing_library(std::string_view soname) {
  for (const LibraryHome& home : kLibraryHomes) {
    if (short_name_of(soname).starts_with(home.family)) {
      return fmt::format("Install it, or set {} to where it is installed.", home.variable);
    }
  }
  const std::string wheel = wheel_for(soname);
  if (wheel.empty()) {
    return is_toolkit_library(soname)
               ? fmt::format("Install it, or set {} to a toolkit that has it.", kToolkitVariable)
               : fmt::format("Install it, or add its folder to {}.", os::kLibraryPathVariable);
  }
  return fmt::format("Run `pip install {}`, or set {} to a CUDA {} toolkit.", wheel,
                     kToolkitVariable, cuda_major_of(soname));
}

}  // namespace archload::host
