// Contents decide whether a build is reused. Timestamps never do.
#include <thread>

#include "jit/fixture.hpp"

namespace archload::test {
namespace {

void rewrite_keeping_time(const std::string& path, const std::string& content) {
  const auto time = std::filesystem::last_write_time(path);
  write_file(path, content);
  std::filesystem::last_write_time(path, time);
}

class Rebuild : public SourceBuild {
 protected:
  Rebuild() { write_file(source, plugin_source("VERSION", "#include \"version #1 $x.h\"")); }

  std::string header = write_file(root + "/version #1 $x.h", "#define VERSION \"one\"");
};

TEST_F(Rebuild, ASourceOrHeaderChangesAndItsTimeDoesNot) {
  EXPECT_EQ(loaded_version(), "one");
  rewrite_keeping_time(header, "#define VERSION \"two\"");
  EXPECT_EQ(loaded_version(), "two");
  rewrite_keeping_time(header, "#define VERSION \"one\"");
  EXPECT_EQ(loaded_version(), "one");
  EXPECT_EQ(compilations(), 2);
  rewrite_keeping_time(source, plugin_source("\"three\""));
  EXPECT_EQ(loaded_version(), "three");
}

TEST_F(Rebuild, TouchingOrMovingFilesDoesNot) {
  load();
  for (const std::string& path : {source, header, environment["CXX"]}) {
    std::filesystem::last_write_time(
        path, std::filesystem::file_time_type::clock::now() + std::chrono::hours(1));
  }
  EXPECT_EQ(loaded_version(), "one");
  std::filesystem::rename(root, dir / "moved");
  root = dir / "moved";
  EXPECT_EQ(loaded_version(), "one");
  EXPECT_EQ(compilations(), 1);
}

TEST_F(Rebuild, AFlagChanges) {
  write_file(header, "");
  const std::string settings =
      write_file(root + "/demo.build.json", R"({"flags": ["-DVERSION=\"a\""]})");
  EXPECT_EQ(loaded_version(), "a");
  rewrite_keeping_time(settings, R"({"flags": ["-DVERSION=\"b\""]})");
  EXPECT_EQ(loaded_version(), "b");
}

TEST_F(Rebuild, TheCompilerChanges) {
  write_file(header, "#define VERSION ARCHLOAD_TEXT(RELEASE)");
  const auto release = [](const std::string& number) {
    return "exec '" ARCHLOAD_TEST_CXX_COMPILER "' -DRELEASE=" + number + " \"$@\"";
  };
  write_script(environment["CXX"], release("1"));
  EXPECT_EQ(loaded_version(), "1");
  rewrite_keeping_time(environment["CXX"], "#!/bin/sh\n" + release("2") + "\n");
  EXPECT_EQ(loaded_version(), "2");
}

TEST_F(Rebuild, OneOfArchloadsOwnHeadersChanges) {
  const std::string prefix = dir / "prefix";
  Arguments words = command();
  words[0] = copy_file(kArchload, prefix + "/bin/archload");
  make_link(ARCHLOAD_TEST_BUILD_DIR "/lib", prefix + "/lib");
  EXPECT_MENTIONS(run(words, {environment}).first_line(), "archload's own", "plugin.h is missing");
  std::filesystem::copy(ARCHLOAD_TEST_SOURCE_DIR "/include", prefix + "/include",
                        std::filesystem::copy_options::recursive);
  ASSERT_EQ(run(words, {environment}).status, 0);
  const std::string own = prefix + "/include/archload/types.h";
  rewrite_keeping_time(own, read_file(own) + "#error a newer archload\n");
  EXPECT_MENTIONS(run(words, {environment}).first_line(), "a newer archload");
}

// Its stamp is relied on once it has been still for three seconds.
TEST_F(Rebuild, ASettledSystemHeaderChangesAndItsTimeDoesNot) {
  environment["CPATH"] = dir / "system";
  const std::string system = write_file(dir / "system/version.h", "#define VERSION \"one\"");
  write_file(source, plugin_source("VERSION", "#include <version.h>"));
  std::this_thread::sleep_for(std::chrono::milliseconds(3200));
  EXPECT_EQ(loaded_version(), "one");
  rewrite_keeping_time(system, "#define VERSION \"one\"");
  EXPECT_EQ(loaded_version(), "one");
  EXPECT_EQ(compilations(), 1);
  rewrite_keeping_time(system, "#define VERSION \"two\"");
  EXPECT_EQ(loaded_version(), "two");
}

TEST_F(Rebuild, AStaticLibraryChanges) {
  write_file(root + "/demo.build.json", R"({"libraries": ["libhelper.a"]})");
  for (const std::string value : {"1", "2"}) {
    const std::string code = write_file(dir / "helper.c", "int helper = " + value + ";");
    run({ARCHLOAD_TEST_C_COMPILER, "-c", code, "-o", dir / "helper.o"});
    run({"ar", "rc", root + "/libhelper.a", dir / "helper.o"});
    EXPECT_EQ(loaded_version(), "one");
  }
  EXPECT_EQ(compilations(), 2);
}

// The archive's code prints a mark when the plugin is loaded.
class Relink : public SourceBuild, public testing::WithParamInterface<const char*> {
 protected:
  void make_archives(const std::string& mark) const {
    const std::string code = write_file(
        dir / "helper.c",
        "#include <stdio.h>\nint helper(void) { return printf(\"mark " + mark + "\\n\"); }");
    const std::string object = make_folder(root + "/lib") + "/helper.o";
    ASSERT_EQ(run({ARCHLOAD_TEST_C_COMPILER, "-fPIC", "-c", code, "-o", object}).status, 0);
    ASSERT_EQ(run({"ar", "rc", root + "/lib/libh.a", object}).status, 0);
    if (!exists(root + "/lib/libthin.a")) run({"ar", "rcT", root + "/lib/libthin.a", object});
  }
};

TEST_P(Relink, HoweverAnArchiveIsNamedItsNewCodeRuns) {
  write_file(source, small_plugin("\"1\"", "extern \"C\" int helper();\nint used = helper();"));
  environment["LIBRARY_PATH"] = root + "/lib";
  write_file(root + "/lib/libscript.so", "INPUT(-lh)");
  set_flags(GetParam());
  make_archives("one");
  EXPECT_MENTIONS(load().all(), "mark one");
  EXPECT_MENTIONS(load().all(), "mark one");
  EXPECT_EQ(compilations(), 1);
  make_archives("two");
  EXPECT_MENTIONS(load().all(), "mark two");
}

INSTANTIATE_TEST_SUITE_P(
    Flags, Relink,
    testing::Values(R"(["-Llib", "-l:libh.a"])", R"(["-lh"])", R"(["-lthin"])", R"(["-lscript"])",
                    R"(["lib/helper.o"])",
                    R"(["-Wl,--whole-archive,lib/libh.a,--no-whole-archive"])"));

TEST_F(Rebuild, TwoCheckoutsEachForceTheirOwnHeader) {
  // Beside the build file, in the working directory, and through a relative CPATH.
  const std::pair<std::string, const char*> ways[] = {
      {"/plugin", R"(["-include", "pre.h"])"}, {"", R"(["-include pre.h"])"}, {"/headers", "[]"}};
  environment["CPATH"] = "headers";
  int number = 0;
  for (const auto& [place, flags] : ways) {
    for (int twice = 0; twice < 2; ++twice) {
      const std::string checkout = "checkout" + std::to_string(++number);
      root = dir / checkout + "/plugin";
      write_file(root + "/demo.cu",
                 small_plugin("VERSION", "#ifndef VERSION\n#include <pre.h>\n#endif"));
      write_file(dir / checkout + place + "/pre.h", "#define VERSION \"" + checkout + "\"");
      const auto load_there = [&] { return run(command(), {environment, dir / checkout}).all(); };
      set_flags(flags);
      EXPECT_MENTIONS(load_there(), "version " + checkout);
      EXPECT_OMITS(load_there(), "building");
    }
  }
}

TEST_F(Rebuild, ANewHeaderHidesAnOldOne) {
  write_file(source, plugin_source("VERSION", "#include <version.h>"));
  write_file(root + "/demo.build.json", R"({"include_dirs": ["early", "late"]})");
  make_folder(root + "/early");
  write_file(root + "/late/version.h", "#define VERSION \"late\"");
  EXPECT_EQ(loaded_version(), "late");
  write_file(root + "/early/version.h", "#define VERSION \"early\"");
  EXPECT_EQ(loaded_version(), "early");
}

TEST_F(Rebuild, AResponseFileChanges) {
  write_file(source, small_plugin("VERSION"));
  set_flags(R"(["-g", "@outer"])");
  write_file(root + "/outer", "--options-file inner\r\n");
  write_file(root + "/inner", "\xef\xbb\xbf-DVERSION='\"one\"'");
  EXPECT_EQ(loaded_version(), "one");
  write_file(root + "/inner", "-DVERSION='\"two\"' -ffast-math");
  EXPECT_MENTIONS(load().out, "fast math, version two");
  write_file(root + "/inner", "@outer");
  EXPECT_MENTIONS(load().first_line(), "outer, which names itself");

  set_flags("[]");
  environment["CXX"] += " @" + dir / "options";
  for (const std::string version : {"three", "four"}) {
    write_file(dir / "options", "-DVERSION='\"" + version + "\"'");
    EXPECT_EQ(loaded_version(), version);
  }
}

TEST_F(Rebuild, AHeaderThatWasOnlyAskedAboutComesOrGoes) {
  environment["CPATH"] = dir / "system";
  write_file(source, small_plugin("VERSION", R"(
#define HAS(name) __has_include(name)
#if __has_include("local.h")
#define VERSION "local"
#elif 1 < 2 && \
    HAS(<extra/system.h>)
#define VERSION "system"
#else
#define VERSION "none"
#endif)"));
  EXPECT_EQ(loaded_version(), "none");
  write_file(dir / "system/extra/system.h", "");
  EXPECT_EQ(loaded_version(), "system");
  write_file(root + "/local.h", "");
  EXPECT_EQ(loaded_version(), "local");
  remove_all(root + "/local.h");
  EXPECT_EQ(loaded_version(), "system");
  EXPECT_EQ(compilations(), 3);
}

TEST_F(Rebuild, AnEmbeddedFileChanges) {
  write_file(source, small_plugin("\"1\"", R"code(
#include <stdio.h>
asm(".section .rodata\ntext: .incbin \"" FOLDER "/text.bin\"\n.byte 0\n.previous");
extern "C" __attribute__((visibility("hidden"))) const char text[];
int printed = puts(text);)code"));
  set_flags(R"(["-DFOLDER=\")" + root + R"(\""])");
  for (const std::string mark : {"mark one", "mark two"}) {
    write_file(root + "/text.bin", mark);
    EXPECT_MENTIONS(load().all(), mark);
  }
  EXPECT_OMITS(load().all(), "building");
}

TEST_F(Rebuild, TheCompilerBehindAWrapperChanges) {
  write_file(source, small_plugin("ARCHLOAD_TEXT(RELEASE)"));
  write_script(environment["CXX"], "exec \"$(dirname \"$0\")/real\" \"$@\"");
  for (const std::string release : {"1", "2"}) {
    write_script(dir / "bin/real",
                 "exec '" ARCHLOAD_TEST_CXX_COMPILER "' -DRELEASE=" + release + " \"$@\"");
    EXPECT_EQ(loaded_version(), release);
  }
}

TEST_F(Rebuild, AHeaderIsEditedDuringTheBuild) {
  const std::string edit = write_file(dir / "edit", "#define VERSION \"two\"");
  write_script(environment["CXX"],
               "'" ARCHLOAD_TEST_CXX_COMPILER "' \"$@\" && cp '" + edit + "' '" + header + "'");
  EXPECT_EQ(loaded_version(), "one");
  EXPECT_EQ(loaded_version(), "two");
}

TEST_F(Rebuild, TheCachedLibraryOrItsRecordIsDamaged) {
  load();
  std::string flipped = read_file(cached(".so").at(0));
  flipped[flipped.size() / 3] ^= 1;
  const std::pair<std::string, std::string> damage[] = {
      {".so", flipped},
      {".so", flipped.substr(0, 5000)},
      {".inputs", read_file(cached(".inputs").at(0)).substr(0, 200)}};
  for (const auto& [suffix, content] : damage) {
    const size_t before = compilations();
    rewrite_keeping_time(cached(suffix).at(0), content);
    EXPECT_EQ(loaded_version(), "one");
    EXPECT_EQ(loaded_version(), "one");
    EXPECT_EQ(compilations(), before + 1);
  }
}

}  // namespace
}  // namespace archload::test
