// An author's project, outside the checkout.
#pragma once

#include <archload/archload.hpp>
#include <filesystem>
#include <set>
#include <string>

#include "support/matchers.hpp"
#include "support/stand_in.hpp"

namespace archload::test {

inline constexpr bool kHasNvcc = *ARCHLOAD_TEST_NVCC != '\0';
inline constexpr const char* kIncludeOption = "-I" ARCHLOAD_TEST_SOURCE_DIR "/include";

using Files = std::set<std::string>;

inline Files files_under(const std::string& folder) {
  Files files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) files.insert(entry.path().lexically_relative(folder));
  }
  return files;
}

class Author : public testing::Test {
 protected:
  Result archload(const Arguments& words) const {
    return run_archload(words, {environment, dir.path()});
  }

  Result configure(const std::string& project, bool with_nvcc) const {
    const std::string define = "-DCMAKE_";
    return run({ARCHLOAD_TEST_CMAKE, "-S", project, "-B", build, "-G", ARCHLOAD_TEST_GENERATOR,
                define + "PREFIX_PATH=" + ARCHLOAD_TEST_BUILD_DIR,
                define + "CXX_COMPILER=" + ARCHLOAD_TEST_CXX_COMPILER,
                with_nvcc ? define + "CUDA_COMPILER=" + ARCHLOAD_TEST_NVCC : "-DARCHLOAD_CUDA=OFF"},
               {environment});
  }

  testing::AssertionResult builds(const std::string& project, bool with_nvcc) const {
    Result result = configure(project, with_nvcc);
    if (result.status == 0) result = run({ARCHLOAD_TEST_CMAKE, "--build", build, "-j", "2"});
    return testing::AssertionResult(result.status == 0) << result.all();
  }

  // The text of `archload inspect` for a variant that was built.
  std::string facts(const std::string& file) const {
    return archload({"inspect", root + "/" + file}).all();
  }

  TempDir dir;
  std::string build = dir / "build";
  std::string root = build + "/lib/archload";
  // Real GPUs stay visible, so that on a machine with one these tests run the kernels too.
  Environment environment{{"ARCHLOAD_CACHE", dir / "cache"}};
};

}  // namespace archload::test
