// Dependencies: the cause is named, and what the system loader accepts is never refused.
#include "host/helpers.hpp"

namespace archload::test {
namespace {

class Dependencies : public testing::Test {
 protected:
  Result run_command(const char* command, const RunOptions& options = {}) const {
    return run_archload({command, "demo", "--gpu", "cpu", "--root", dir / "root"}, options);
  }

  // `explain` must foresee what `load` finds. Returns their report.
  std::string expect_refusal(const std::string& verdict, const RunOptions& options = {}) const {
    const Result loaded = run_command("load", options);
    EXPECT_EQ(loaded.status, 1) << loaded.all();
    EXPECT_MENTIONS(loaded.out, "generic  " + verdict + " ");
    EXPECT_EQ(run_command("explain", options).out, loaded.out);
    return loaded.first_line();
  }

  void expect_success(const RunOptions& options = {}) const {
    for (const char* command : {"explain", "load"}) {
      const Result result = run_command(command, options);
      EXPECT_EQ(result.status, 0) << command << ": " << result.all();
    }
  }

  void build_plugin(const Arguments& flags) const { FakePlugin{.flags = flags}.build(plugin); }

  // libouter needs libinner; both are in root/libs.
  std::string build_pair() const {
    return build_library(dir / "root/libs/libouter.so.1", "",
                         {build_library(dir / "root/libs/libinner.so.1")});
  }

  // Links the plugin against a `soname` that is newer than the one it will find.
  void need_version(const std::string& soname, const std::string& version,
                    Arguments flags = {}) const {
    flags.push_back(build_library(
        dir / "newer/" + soname, "int novelty(void) { return 0; }",
        {"-nostdlib",
         "-Wl,--version-script=" + write_file(dir / "map", version + " { novelty; };")}));
    flags.emplace_back("-nostdlib");
    FakePlugin{.extra_source = "int novelty(void); void* use = novelty;", .flags = flags}.build(
        plugin);
  }

  TempDir dir;
  std::string plugin = dir / "root/demo.so";
};

TEST_F(Dependencies, AMissingOneIsNamedWithOtherVersionsSeen) {
  build_plugin({build_library(dir / "gone/libslim.so.3"), "-Wl,-rpath,$ORIGIN"});
  EXPECT_MENTIONS(expect_refusal("missing-library"),
                  plugin + " needs libslim.so.3, which was not found");
  const std::string other = build_library(dir / "root/libslim.so.4");
  EXPECT_MENTIONS(expect_refusal("missing-library"), "found only libslim.so.4 at " + other);
}

TEST_F(Dependencies, ADependencysMissingDependencyIsNamedWithWhoNeedsIt) {
  const std::string outer = build_pair();
  build_plugin({outer, "-Wl,--disable-new-dtags,-rpath,$ORIGIN/libs"});
  remove_all(dir / "root/libs/libinner.so.1");
  EXPECT_MENTIONS(expect_refusal("missing-library"), outer + ", which needs libinner.so.1");
}

TEST_F(Dependencies, RpathIsInheritedAndRunpathIsNot) {
  const std::string outer = build_pair();
  build_plugin({outer, "-Wl,--disable-new-dtags,-rpath,${ORIGIN}/libs"});
  expect_success();
  build_plugin({outer, "-Wl,--enable-new-dtags,-rpath,$ORIGIN/libs"});
  EXPECT_MENTIONS(expect_refusal("missing-library"), "which needs libinner.so.1");
}

TEST_F(Dependencies, OneFoundForThePluginServesItsOtherDependenciesToo) {
  build_plugin({build_pair(), dir / "root/libs/libinner.so.1",
                "-Wl,--enable-new-dtags,-rpath,$ORIGIN/libs"});
  expect_success();
}

TEST_F(Dependencies, WhateverTheLoaderSearchesCounts) {
  build_plugin({build_pair()});
  expect_success({{{"LD_LIBRARY_PATH", "libs"}}, dir / "root"});
  expect_success({{{"LD_LIBRARY_PATH", "/absent:"}}, dir / "root/libs"});

  std::string other_cpu = read_file(dir / "root/libs/libouter.so.1");
  other_cpu[18] ^= 0x55;
  write_file(dir / "foreign/libouter.so.1", other_cpu);
  expect_success({{{"LD_LIBRARY_PATH", dir / "foreign" + ":" + dir / "root/libs"}}});
}

TEST_F(Dependencies, ATokenThatOnlyTheLoaderCanExpandIsLeftToIt) {
  build_plugin({build_library(dir / "gone/libtoken.so"), "-Wl,-rpath,$ORIGIN/$LIB"});
  EXPECT_EQ(run_command("explain").status, 0);
  EXPECT_MENTIONS(run_command("load").first_line(), "needs libtoken.so: cannot open");
}

TEST_F(Dependencies, ATruncatedOneDoesNotKillTheProcess) {
  const std::string library = build_library(dir / "root/libcut.so", "char table[99999] = {1};");
  build_plugin({library, "-Wl,-rpath,$ORIGIN"});
  write_file(library, read_file(library).substr(0, 5000));
  EXPECT_MENTIONS(expect_refusal("truncated"), library + ", which is truncated");
}

TEST_F(Dependencies, ANewerGlibcNamesNeededAndPresent) {
  need_version("libc.so.6", "GLIBC_2.99");
  EXPECT_MENTIONS(expect_refusal("libc-too-old"), "needs glibc GLIBC_2.99",
                  "libc.so.6 has only GLIBC_2.");
}

TEST_F(Dependencies, ANewerLibstdcxxNamesNeededAndPresent) {
  need_version("libstdc++.so.6", "GLIBCXX_3.4.99");
  EXPECT_MENTIONS(expect_refusal("libc-too-old"), "needs libstdc++ GLIBCXX_3.4.99",
                  "libstdc++.so.6 has only GLIBCXX_3.4.");
}

TEST_F(Dependencies, AnOldReleaseOfAnotherLibrary) {
  need_version("libold.so.1", "OLD_2", {"-Wl,-rpath,$ORIGIN"});
  build_library(dir / "root/libold.so.1", "int novelty(void) { return 0; }",
                {"-Wl,--version-script=" + write_file(dir / "map", "OLD_1 { novelty; };")});
  EXPECT_MENTIONS(expect_refusal("load-failed"), "version OLD_2 of libold.so.1");
}

TEST_F(Dependencies, AForeignLibraryIsJudgedByImagesAndDependenciesAlone) {
  build_library(
      dir / "root/sm90/demo.abi3.so", device_code_source({{"sass 90a"}}) + "int PyInit_demo;",
      {build_library(dir / "gone/libtorch_cpu.so"), build_library(dir / "gone/libextra.so")});
  const auto explain = [&](const Arguments& more) {
    Arguments command{"explain", "demo", "--root", dir / "root", "--gpu", "sm90"};
    command.insert(command.end(), more.begin(), more.end());
    return run_archload(command);
  };
  EXPECT_MENTIONS(explain({}).out, "not-a-plugin");
  EXPECT_MENTIONS(explain({"--foreign"}).first_line(), "needs libextra.so");
  EXPECT_EQ(explain({"--foreign", "--provided", "libext*"}).status, 0);
  EXPECT_MENTIONS(explain({"--foreign", "--precise"}).out, "fast-math");
}

}  // namespace
}  // namespace archload::test
