// The C API: GPUs and CUDA's libraries.
#include "api/boundary.hpp"
#include "binary/library_facts.hpp"
#include "cuda/devices.hpp"
#include "cuda/libraries.hpp"
#include "load/native_library.hpp"

using namespace archload::host;

archload_status archload_gpu_count(int32_t* count) {
  return guarded([&] {
    *required(count, "count") =
        static_cast<int32_t>(visible_gpus(Ask::kWithoutInitIfCertain).visible.size());
  });
}

archload_status archload_gpu_capability(int32_t index, int32_t* major, int32_t* minor) {
  return guarded([&] {
    const Version capability = target_of({ARCHLOAD_DEVICE_CUDA, index}, Ask::kWithoutInitIfCertain)
                                   .gpu.value_or(Version{});
    *required(major, "major") = capability.major;
    *required(minor, "minor") = capability.minor;
  });
}

archload_status archload_find_cuda_library(const char* name, const archload_find_options* options,
                                           char** path, char** found_via) {
  return guarded([&] {
    *required(path, "path") = nullptr;
    const archload_find_options whole = read_sized(options, "archload_find_options");
    const LibraryQuery query{required(name, "name"), whole.cuda_major,
                             to_strings(whole.site_packages)};
    const LibrarySearch search = find_cuda_library(query);
    if (!search.found) throw HostError(ARCHLOAD_NOT_FOUND, search.problem);
    const Found& found = *search.found;
    if (whole.load != 0) {
      const LoadResult result = load_library(
          found.path, read_library(found.path, Depth::kLinkage).linkage, query.site_packages);
      if (!result.library) {
        throw HostError(ARCHLOAD_UNUSABLE,
                        printable(fmt::format("{} {}. {}", found.path, result.failure.detail,
                                              result.failure.remedy)));
      }
    }
    *path = copy_out(found.path);
    if (found_via != nullptr) *found_via = copy_out(found.via);
  });
}
