// The example applications, with common_ops.
#include "host/helpers.hpp"

namespace archload::test {
namespace {

const std::string kCpuVariant = kHaveNvcc ? "sm100" : "generic";

std::string output_of(const Arguments& command, const RunOptions& options = {}) {
  const Result result = run(command, options);
  EXPECT_EQ(result.status, 0) << result.all();
  return result.out;
}

TEST(Applications, CAndCppBuildAgainstAnInstalledTreeThatWasMoved) {
  const TempDir dir;
  const std::string cmake = ARCHLOAD_TEST_CMAKE;
  const std::string moved = dir / "moved here";
  output_of({cmake, "--install", ARCHLOAD_TEST_BUILD_DIR, "--prefix", dir / "installed"});
  ASSERT_EQ(std::rename((dir / "installed").c_str(), moved.c_str()), 0);
  output_of({cmake, "-E", "copy_directory",
             std::string(ARCHLOAD_TEST_SOURCE_DIR) + "/examples/hello", dir / "hello"});
  const std::string strict = "=-Wall -Wextra -Wpedantic -Werror";
  output_of({cmake, "-S", dir / "hello", "-B", dir / "build", "-G", ARCHLOAD_TEST_GENERATOR,
             "-DCMAKE_PREFIX_PATH=" + moved, "-DCMAKE_C_STANDARD=99", "-DCMAKE_CXX_STANDARD=17",
             "-DCMAKE_NO_SYSTEM_FROM_IMPORTED=ON", "-DCMAKE_C_FLAGS" + strict,
             "-DCMAKE_CXX_FLAGS" + strict});
  output_of({cmake, "--build", dir / "build"});

  const std::string plugin = moved + "/lib/archload/" + kCpuVariant + "/common_ops.so";
  EXPECT_EQ(output_of({dir / "build/hello_c"}), "1 -2 3 -4\n");
  EXPECT_EQ(output_of({dir / "build/hello_cpp"}), plugin + "\n1 -2 3 -4\n");
  EXPECT_MENTIONS(output_of({moved + "/bin/archload", "load", "common_ops", "--gpu", "cpu"}),
                  plugin, "rmsnorm(");
}

TEST(Applications, WithoutAGpuTheDemoComputesOnTheCpu) {
  const std::string out =
      output_of({ARCHLOAD_TEST_BUILD_DIR "/bin/archload_demo"}, {without_gpus()});
  EXPECT_MENTIONS(out, "common_ops for cpu", kCpuVariant + "/common_ops.so", "rmsnorm",
                  "silu_and_mul", "All results are right");
}

}  // namespace
}  // namespace archload::test
