// Files that must be named for what they are, and never loaded.
#include <elf.h>
#include <sys/stat.h>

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
  EXPECT_MENTIONS(refusal_of("MZ\x90" + std::string(200, '\0')), "not-a-library:", "Windows");
  EXPECT_MENTIONS(refusal_of("\xcf\xfa\xed\xfe" + std::string(200, '\1')),
                  "not-a-library:", "macOS");
  EXPECT_MENTIONS(refusal_of(read_file(ARCHLOAD_TEST_BUILD_DIR "/bin/archload")),
                  "not-a-library:", "is a program");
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
  char& machine = content[offsetof(Elf64_Ehdr, e_machine)];
  machine = static_cast<char>(machine == EM_X86_64 ? EM_AARCH64 : EM_X86_64);
  EXPECT_MENTIONS(refusal_of(content), "wrong-cpu:", "aarch64", "x86-64");
  content[EI_CLASS] = ELFCLASS32;
  EXPECT_MENTIONS(refusal_of(content), "wrong-cpu:", "32-bit");
}

TEST_F(DamagedFiles, ANewerAbi) {
  FakePlugin{.abi = 3, .ops = {"a schema of the future"}}.build(path);
  EXPECT_MENTIONS(refusal(), "abi-mismatch:", "ABI 3", "up to 2");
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
  FakePlugin{.extra_source = "int absent(); void* use = absent;"}.build(dir / "generic/demo.so");
  FakePlugin{.id = "3"}.build(path);
  const LogCapture log;
  const Plugin plugin = open("demo", rooted(dir.path()));
  EXPECT_EQ(call_for_int(plugin, cpu()), 3);
  EXPECT_EQ(listing(dir, plugin.report(cpu())),
            (Names{"sm100/demo.so arch load-failed", "generic/demo.so generic load-failed",
                   "demo.so generic ok"}));
  EXPECT_MENTIONS(plugin.report(cpu()).text(), "refused this host", "undefined symbol: absent");
  EXPECT_EQ(log.warnings.size(), 1U);
}

TEST_F(DamagedFiles, NoPermission) {
  const Arguments command{"load", "demo", "--gpu", "cpu", "--root", dir.path()};
  chmod(FakePlugin{}.build(dir / "sm100/demo.so").c_str(), 0);
  EXPECT_MENTIONS(run_archload(command, {.unprivileged = true}).out, "unreadable",
                  "Permission denied");
  chmod((dir / "sm100").c_str(), 0);
  EXPECT_MENTIONS(run_archload(command, {.unprivileged = true}).first_line(),
                  "sm100 cannot be listed");
  chmod((dir / "sm100").c_str(), 0700);
}

TEST_F(DamagedFiles, AFileReplacedAfterLoadingIsJudgedAsTheCodeThatRuns) {
  FakePlugin{.id = "1", .math = "fast"}.build(path);
  EXPECT_EQ(call_for_int(open("demo", rooted(dir.path())), cpu()), 1);
  remove_all(path);
  FakePlugin{.id = "2"}.build(path);
  const LogCapture log;
  EXPECT_EQ(call_for_int(open("demo", rooted(dir.path())), cpu()), 1);
  ASSERT_EQ(log.warnings.size(), 1U);
  EXPECT_MENTIONS(log.warnings[0], "has changed since");
  EXPECT_MENTIONS(
      error_of([&] { open("demo", rooted(dir.path(), {.precise = true})).load(cpu()); }).what(),
      "fast math");
}

}  // namespace
}  // namespace archload::test
