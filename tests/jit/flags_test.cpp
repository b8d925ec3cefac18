// Flags mean what they would to the compiler, however they are spelt.
#include "jit/fixture.hpp"

namespace archload::test {
namespace {

class Flags : public SourceBuild {
 protected:
  Flags() {
    write_file(source, small_plugin("TEXT_OF(V)",
                                    "#define QUOTED(...) #__VA_ARGS__\n"
                                    "#define TEXT_OF(...) QUOTED(__VA_ARGS__)"));
    write_file(root + "/headers/five.h", "#define V 5");
    write_file(root + "/copy.h", "#ifdef W\n#define V W\n#endif");
  }

  std::string value_with(const std::string& flags, const Arguments& more = {}) const {
    set_flags(flags);
    return loaded_version(more);
  }
};

TEST_F(Flags, EverySpellingDefinesTheMacro) {
  for (const char* flags : {
           R"(["-DW -DV=5"])",
           R"([" -D V=5\n"])",
           R"(["-O1 -DW='a b' -DV=5"])",
           R"(["-UV", "-DV=5"])",
           R"(["-DV=4", "-U", "V", "-DV=5"])",
           R"(["-DV=a b", "-DV=5"])",
           R"(["--define-macro=V=5"])",
           R"(["--define-macro", "V=5", "--std", "c++20"])",
           R"(["-DV=4", "-Xcompiler", "-Wall,-DV=5"])",
           R"(["-Xcompiler '-Wall -DV=5' -Xptxas -v"])",
           R"(["--include-path=headers", "--pre-include", "five.h"])",
           R"(["-iquote", "headers", "-include", "five.h"])",
           R"(["-imacros headers/five.h"])",
       }) {
    EXPECT_EQ(value_with(flags), "5") << flags;
  }
}

TEST_F(Flags, TheLastWordOnAMacroStands) {
  EXPECT_EQ(value_with(R"(["-DV=5", "-UV"])"), "V");
  EXPECT_EQ(value_with(R"(["-DV=a b", "--undefine-macro=V"])"), "V");
}

TEST_F(Flags, AValueKeepsItsSpaces) {
  EXPECT_EQ(value_with(R"(["-DV=unsigned int"])"), "unsigned int");
  EXPECT_EQ(value_with(R"(["-DV=a * -b -1"])"), "a * -b -1");
  EXPECT_EQ(value_with(R"(["-include", "copy.h", "-DW=a, b"])"), "a, b");
  EXPECT_EQ(value_with(R"(["-DV='a -O2'"])"), "'a -O2'");
  EXPECT_MENTIONS(value_with(R"(["-O2 -DV='a"])"), "a quote is not closed");
}

TEST_F(Flags, NvccGetsTheSameMeaning) {
  SKIP_WITHOUT_NVCC();
  use_nvcc();
  EXPECT_EQ(value_with(R"(["-UW -DW=5 -include copy.h -Xptxas -v"])", {"--gpu", "sm80"}), "5");
}

TEST_F(Flags, ALibraryStaysBetweenItsLinkerOptions) {
  const std::string code = write_file(dir / "unused.c", R"(#include <stdio.h>
    __attribute__((constructor)) static void announce(void) { puts("registered"); })");
  run({ARCHLOAD_TEST_C_COMPILER, "-fPIC", "-c", code, "-o", dir / "unused.o"});
  run({"ar", "rc", root + "/libunused.a", dir / "unused.o"});
  set_flags(R"(["-L.", "-Wl,--whole-archive", "-lunused", "-Wl,--no-whole-archive"])");
  EXPECT_MENTIONS(load().all(), "registered");
}

TEST_F(SourceBuild, AssertsAreOffUnlessTheFlagsAreForDebugging) {
  write_file(source, "#ifdef NDEBUG\n#error off\n#else\n#error on\n#endif");
  EXPECT_MENTIONS(load().first_line(), "#error off");
  for (const char* flags : {R"(["-O0"])", R"(["-UNDEBUG"])"}) {
    set_flags(flags);
    EXPECT_MENTIONS(load().first_line(), "#error on");
  }
}

TEST_F(SourceBuild, AKeyTwiceInTheBuildFileIsRefused) {
  write_file(root + "/demo.build.json", R"({"flags": ["-DA"], "libraries": [], "flags": ["-DB"]})");
  EXPECT_MENTIONS(load().first_line(), "has the key 'flags' twice");
}

}  // namespace
}  // namespace archload::test
