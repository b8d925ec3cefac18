// Applications: the examples with common_ops, and shipping one's own.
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

  output_of(
      {"/bin/sh", "-c",
       R"(flags=$(pkg-config --cflags --libs 'archload >= 0.1') && eval "\"$0\" hello.c $flags")",
       ARCHLOAD_TEST_C_COMPILER},
      {{{"PKG_CONFIG_PATH", moved + "/lib/pkgconfig"}}, dir / "hello"});
  EXPECT_EQ(output_of({dir / "hello/a.out"}, {{{"LD_LIBRARY_PATH", moved + "/lib"}}}),
            "1 -2 3 -4\n");
}

// A project with the examples' hello and c_plugin, and a program that loads the plugins it is
// given.
class Shipping : public testing::Test {
 protected:
  Result configure(const std::string& get_archload, const std::string& install) const {
    const std::string examples = ARCHLOAD_TEST_SOURCE_DIR "/examples";
    copy_file(examples + "/hello/hello.c", dir / "app/hello.c");
    copy_file(examples + "/c_plugin/c_plugin.c", dir / "app/ops/c_plugin.c");
    write_file(dir / "app/ops/helper.c", "int helper;");
    write_file(dir / "app/ops/uses_helper.c", "extern int helper; int* use = &helper;");
    write_file(dir / "app/ops/CMakeLists.txt", R"(
      add_library(helper SHARED helper.c)
      set_target_properties(helper PROPERTIES VERSION 2.5 SOVERSION 2)
      archload_add_plugin(c_plugin SOURCES c_plugin.c uses_helper.c LIBRARIES helper))");
    write_file(dir / "app/loads.c", R"(
      #include <archload/archload.h>
      #include <stdio.h>
      int main(int count, char** names) {
        for (int index = 1; index < count; ++index) {
          archload_plugin* plugin;
          if (archload_open(names[index], NULL, &plugin) != ARCHLOAD_OK ||
              archload_load(plugin, (archload_device){ARCHLOAD_DEVICE_CPU, 0}) != ARCHLOAD_OK) {
            return puts(archload_last_error()), 1;
          }
        }
        FILE* maps = fopen("/proc/self/maps", "r");
        for (int byte; (byte = fgetc(maps)) != EOF;) putchar(byte);
      })");
    write_file(dir / "app/CMakeLists.txt",
               "cmake_minimum_required(VERSION 3.25)\nproject(app C)\n" + get_archload + R"(
      foreach(program hello loads)
        add_executable(${program} ${program}.c)
        target_link_libraries(${program} PRIVATE archload::archload)
      endforeach()
      )" + install +
                   "\nadd_subdirectory(ops)\n");
    return run({cmake, "-S", dir / "app", "-B", build, "-G", ARCHLOAD_TEST_GENERATOR,
                "-DARCHLOAD_CUDA=OFF",
                std::string("-DCMAKE_PREFIX_PATH=") + ARCHLOAD_TEST_BUILD_DIR});
  }

  TempDir dir;
  std::string build = dir / "the build";
  std::string cmake = ARCHLOAD_TEST_CMAKE;
};

TEST_F(Shipping, OneCallServesTheBuildTreeAndATreeThatIsMoved) {
  const std::string vendored = build_library(dir / "app/vendor/libs/libvendored.so.1");
  FakePlugin{.cuda = "none",
             .containers = {},
             .flags = {vendored, "-Wl,-rpath," + dir / "app/vendor/libs"}}
      .build(dir / "app/vendor/generic/demo.so");
  FakePlugin{.containers = {{"sass 80"}}}.build(dir / "app/vendor/sm80/demo.so");
  FakePlugin{.name = "unwanted"}.build(dir / "app/vendor/generic/unwanted.so");
  const Result configured = configure(
      "find_package(archload REQUIRED)",
      "archload_install_application(hello loads PLUGINS common_ops c_plugin demo ROOTS vendor "
      "VARIANTS generic)");
  ASSERT_EQ(configured.status, 0) << configured.all();
  output_of({cmake, "--build", build});
  EXPECT_EQ(output_of({build + "/hello"}), "1 -2 3 -4\n");
  EXPECT_MENTIONS(output_of({build + "/loads", "c_plugin", "demo"}),
                  build + "/lib/archload/generic/c_plugin.so");

  const std::string moved = dir / "moved here";
  for (int time = 0; time < 2; ++time) {
    output_of({cmake, "--install", build, "--prefix", "/opt/app"}, {{{"DESTDIR", dir / "stage"}}});
  }
  EXPECT_MENTIONS(read_file(build + "/install_manifest.txt"), "/opt/app/lib/libarchload.so.1");
  ASSERT_EQ(std::rename((dir / "stage/opt/app").c_str(), moved.c_str()), 0);
  remove_all(build);
  remove_all(dir / "app");
  EXPECT_EQ(output_of({moved + "/bin/hello"}), "1 -2 3 -4\n");
  const std::string maps = output_of({moved + "/bin/loads", "c_plugin", "demo"});
  EXPECT_MENTIONS(maps, moved + "/lib/libarchload.so.1", moved + "/lib/libhelper.so.2",
                  moved + "/lib/libvendored.so.1", moved + "/lib/libboost_filesystem");
  EXPECT_OMITS(maps, moved + "/lib/libstdc++");
  EXPECT_FALSE(exists(moved + "/lib/archload/sm80"));
  EXPECT_FALSE(exists(moved + "/lib/archload/generic/unwanted.so"));
  const Result audited = run_archload({"audit", moved});
  EXPECT_EQ(audited.status, 0);
  EXPECT_MENTIONS(audited.out, "Problems: none");
}

TEST_F(Shipping, APluginThatIsNowhereStopsTheConfiguration) {
  const Result result = configure("find_package(archload REQUIRED)",
                                  "archload_install_application(hello PLUGINS ops)");
  EXPECT_NE(result.status, 0);
  EXPECT_MENTIONS(result.err, "'ops'", ARCHLOAD_TEST_BUILD_DIR "/lib/archload");
}

// The host is configured and not built, which would take minutes.
TEST_F(Shipping, AsASubprojectItInstallsOnlyWhatTheApplicationNames) {
  const Result configured = configure(
      "include(FetchContent)\nFetchContent_Declare(archload SOURCE_DIR \"" ARCHLOAD_TEST_SOURCE_DIR
      "\")\nFetchContent_MakeAvailable(archload)",
      "archload_install_application(hello PLUGINS common_ops c_plugin)");
  ASSERT_EQ(configured.status, 0) << configured.all();
  output_of({cmake, "--build", build, "--target", "c_plugin"});
  EXPECT_EQ(
      run_archload({"load", "c_plugin", "--gpu", "cpu", "--root", build + "/lib/archload"}).status,
      0);
  EXPECT_MENTIONS(read_file(build + "/hello.archload/files.cmake"),
                  "archload-build/lib/libarchload.so.1",
                  "archload-build/lib/archload/generic/common_ops.so");
  EXPECT_OMITS(read_file(build + "/cmake_install.cmake"), "archload-build/cmake_install.cmake");
}

TEST(Applications, WithoutAGpuTheDemoComputesOnTheCpu) {
  const std::string out =
      output_of({ARCHLOAD_TEST_BUILD_DIR "/bin/archload_demo"}, {without_gpus()});
  EXPECT_MENTIONS(out, "common_ops for cpu", kCpuVariant + "/common_ops.so", "rmsnorm",
                  "silu_and_mul", "All results are right");
}

}  // namespace
}  // namespace archload::test
