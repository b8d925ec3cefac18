// Files that must be named for what they are, and never loaded.
#include <elf.h>

#include <cstring>

#include "host/helpers.hpp"

namespace archload::test {
namespace {

class DamagedFiles : public testing::Test {
 protected:
  // "verdict: the error's first line"
  std::string refusal() const {
    const Error error = error_of([&] { open("demo", rooted(dir.path())).load(cpu()); });
    if (!error.report()) return error.what();
    return error.report()->candidates().at(0).verdict + ": " + first_line(error.what());
  }

  std::string refusal_of(const std::string& content) const {
    write_file(path, content);
    return refusal();
  }

  std::string sound_content() const { return read_file(FakePlugin{}.build(dir / "sound.bin")); }

  TempDir dir;
  std::string path = dir / "demo.so";
};

TEST_F(DamagedFiles, WhatIsNotALibraryIsNamed) {
  EXPECT_MENTIONS(refusal_of(""), "not-a-library:", path + " is empty");
  EXPECT_MENTIONS(refusal_of("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"),
                  "not-a-library:", "Git LFS pointer", "git lfs pull");
  EXPECT_MENTIONS(refusal_of("<html>404</html>\n"), "not-a-library:", "is text");
  EXPECT_MENTIONS(refusal_of((kOnWindows ? "\177ELF" : "MZ\x90") + std::string(200, '\0')),
                  "not-a-library:", kOnWindows ? "is a Linux binary" : "is a Windows binary");
  EXPECT_MENTIONS(refusal_of("\xcf\xfa\xed\xfe" + std::string(200, '\1')),
                  "not-a-library:", "macOS");
  EXPECT_MENTIONS(refusal_of(read_file(kCommand)), "not-a-library:", "is a program");
}

TEST_F(DamagedFiles, ADownloadCutShortAnywhere) {
  const std::string whole = sound_content();
  for (size_t length = 1; length < whole.size(); length += length < 80 ? 7 : 499) {
    EXPECT_MENTIONS(refusal_of(whole.substr(0, length)),
                    "truncated:", std::to_string(length) + " bytes");
  }
  EXPECT_MENTIONS(refusal_of(whole.substr(0, whole.size() - 1)),
                  "truncated:", "at least " + std::to_string(whole.size()));
  const size_t half = whole.size() / 2;
  EXPECT_MENTIONS(refusal_of(whole.substr(0, half) + std::string(whole.size() - half, '\0')),
                  "truncated:");
}

TEST_F(DamagedFiles, AnotherProcessorsBuildNamesBoth) {
  std::string content = sound_content();
  const size_t pe_header = content.find(std::string("PE\0\0", 4));
  if (kOnWindows) {
    content.replace(pe_header + 4, 2, "\x64\xaa");
  } else {
    char& machine = content[offsetof(Elf64_Ehdr, e_machine)];
    machine = static_cast<char>(machine == EM_X86_64 ? EM_AARCH64 : EM_X86_64);
  }
  EXPECT_MENTIONS(refusal_of(content), "wrong-cpu:", "aarch64", "x86-64");
  content[kOnWindows ? pe_header + 25 : EI_CLASS] = 1;  // PE's magic number is then 0x10b
  EXPECT_MENTIONS(refusal_of(content), "wrong-cpu:", "32-bit");
}

TEST_F(DamagedFiles, ANewerAbi) {
  FakePlugin{.abi = 4, .ops = {"a schema of the future"}}.build(path);
  EXPECT_MENTIONS(refusal(), "abi-mismatch:", "ABI 4", "up to 3");
}

TEST_F(DamagedFiles, AManifestThatMakesNoSense) {
  const std::pair<const char*, const char*> cases[] = {
      {"f(int a=x)", "'x' is not a value for int a"},
      {"f(int a, int a)", "names a twice"},
      {"f(int a=None)", "'None'"},
      {"f", "name(arguments)"}};
  for (const auto& [schema, words] : cases) {
    FakePlugin{.ops = {schema}}.build(path);
    EXPECT_MENTIONS(refusal(), "not-a-plugin:", words);
  }
}

TEST_F(DamagedFiles, AnEntryThatRefusesLetsTheNextBeTried) {
  FakePlugin{.flags = {"-DTABLE=0"}}.build(dir / "sm100/demo.so");
  // A DLL can link only with what is there, so that is taken away afterwards.
  const Arguments link{build_library(dir / "generic/helper.so", "void absent(void) {}")};
  FakePlugin{.extra_source = "void absent(); void* use = absent;",
             .flags = kOnWindows ? link : Arguments{}}
      .build(dir / "generic/demo.so");
  build_library(link[0], "void other(void) {}");
  FakePlugin{.id = "3"}.build(path);
  const LogCapture log;
  const Plugin plugin = open("demo", rooted(dir.path()));
  EXPECT_EQ(call_for_int(plugin, cpu()), 3);
  EXPECT_EQ(listing(dir, plugin.report(cpu())),
            (Names{"sm100/demo.so arch load-failed", "generic/demo.so generic load-failed",
                   "demo.so generic ok"}));
  EXPECT_MENTIONS(plugin.report(cpu()).text(), "refused this host",
                  kOnWindows ? "needs absent from " + link[0] : "undefined symbol: absent");
  EXPECT_EQ(log.warnings.size(), 1U);
}

}  // namespace
}  // namespace archload::test
