#include "select/windows.hpp"

#include <fmt/core.h>

#include <map>

#include "cuda/catalog.hpp"
#include "os/files.hpp"

namespace archload::host {

bool is_windows_library_name(const std::string& file_name) {
  const std::string lower = lowercase(file_name);
  return lower.ends_with(".dll") || lower.ends_with(".pyd");
}

std::string linux_name_of(const std::string& import) {
  const std::string lower = lowercase(import);
  if (!lower.ends_with(".dll")) return import;
  const std::string stem = lower.substr(0, lower.rfind('.'));
  if (stem == "nvcuda") return kDriverSoname;
  if (stem.starts_with("torch") || stem.starts_with("c10")) return "lib" + stem + ".so";
  const size_t digits = stem.find_first_of("0123456789");
  if (digits == std::string::npos) return import;
  // cublas64_12, cudart64_110, nvrtc64_120_0, nvJitLink_120_0
  Strings numbers = split_list(stem.substr(digits), "_");
  if (numbers[0] == "64") numbers.erase(numbers.begin());
  const int number = numbers.empty() ? 0 : parse_number(numbers[0]).value_or(0);
  const std::string name = canonical_short_name(join(split_list(stem.substr(0, digits), "_"), "_"));
  const std::string soname = fmt::format("lib{}.so.{}", name, number < 100 ? number : number / 10);
  return number != 0 && is_cuda_library(soname) ? soname : import;
}

Strings WindowsLibraries::files(const Demands& demands, const std::string& folder,
                                const Strings& entries, Tier tier) const {
  std::map<std::string, std::string> real_names;
  Strings linux_names;
  for (const std::string& entry : entries) {
    if (!is_windows_library_name(entry)) continue;
    linux_names.push_back(entry.substr(0, entry.rfind('.')) + ".so");
    real_names[linux_names.back()] = entry;
  }
  Strings paths = PlainLibraries::files(demands, folder, linux_names, tier);
  for (std::string& path : paths) path = os::join_path(folder, real_names[os::file_name(path)]);
  return paths;
}

Judgement WindowsLibraries::admit(const LibraryFacts& facts, const Candidate& candidate,
                                  const Demands& demands) const {
  LibraryFacts as_on_linux = facts;
  for (std::string& import : as_on_linux.linkage.needed) import = linux_name_of(import);
  return PlainLibraries::admit(as_on_linux, candidate, demands);
}

LibraryFacts WindowsMachine::read(const std::string& path, Depth depth) const {
  return read_library(path, depth, Formats::kAll);
}

}  // namespace archload::host
