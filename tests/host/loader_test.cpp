// The system loader: where it looks, and what its refusals mean.
#include "os/linux/loader.hpp"

#include <elf.h>

#include <cstddef>

#include "host/helpers.hpp"
#include "os/links.hpp"
#include "os/linux/loader_errors.hpp"

namespace archload::test {
namespace {

class Loader : public testing::Test {
 protected:
  std::string first_line_of_load(const RunOptions& options = {}) const {
    return run_archload({"load", "demo", "--gpu", "cpu", "--root", dir.path()}, options)
        .first_line();
  }

  void build_using(const std::string& symbol, const Arguments& flags = {}) const {
    FakePlugin{.extra_source = "extern int " + symbol + "; void* use = &" + symbol + ";",
               .flags = flags}
        .build(plugin);
  }

  static void set_byte(const std::string& path, size_t offset, char value) {
    std::string bytes = read_file(path);
    bytes[offset] = value;
    write_file(path, bytes);
  }

  TempDir dir;
  std::string plugin = dir / "demo.so";
};

TEST_F(Loader, AFolderStandsForItsSubfoldersInTheLoadersOwnOrder) {
  const std::string built = build_library(dir / "built/libtuned.so");
  for (const std::string folder : {"glibc-hwcaps/x86-64-v2", "glibc-hwcaps/x86-64-v3",
                                   "glibc-hwcaps/x86-64-v4", "glibc-hwcaps/power10", "tls", "."}) {
    copy_file(built, dir / "libs/" + folder + "/libtuned.so");
  }
  const RunOptions tracing{{{"LD_LIBRARY_PATH", dir / "libs"},
                            {"LD_PRELOAD", "libtuned.so"},
                            {"LD_TRACE_LOADED_OBJECTS", "1"}}};
  for (const std::string& folder : host::os::folders_searched_in(dir / "libs")) {
    EXPECT_MENTIONS(run_archload({"--version"}, tracing).out, "=> " + folder + "/libtuned.so");
    remove_all(folder + "/libtuned.so");
  }
  EXPECT_OMITS(run_archload({"--version"}, tracing).out, "libtuned.so");
}

TEST_F(Loader, TheCopyThatIsCheckedIsTheOneThatTheLoaderTakes) {
  const std::string whole = build_library(dir / "libs/libtuned.so", "char table[99999] = {1};");
  FakePlugin{.flags = {whole, "-Wl,-rpath,$ORIGIN/libs"}}.build(plugin);
  const std::string cut = read_file(whole).substr(0, 5000);
  write_file(dir / "libs/glibc-hwcaps/power10/libtuned.so", cut);
  EXPECT_MENTIONS(first_line_of_load(), "demo for cpu");

  const std::string tuned = write_file(dir / "libs/glibc-hwcaps/x86-64-v2/libtuned.so", cut);
  if (host::os::folders_searched_in(dir / "libs").size() == 1) GTEST_SKIP() << "no hwcaps here";
  EXPECT_MENTIONS(first_line_of_load(), tuned + ", which is truncated");
}

TEST_F(Loader, APluginThatIsALinkHasNeighboursAtBothEnds) {
  FakePlugin{.flags = {build_library(dir / "store/1/libs/libstored.so"),
                       build_library(dir / "libs/libgathered.so"), "-Wl,-rpath,$ORIGIN/libs"}}
      .build(dir / "store/1/demo.so");
  make_link("store/1/demo.so", plugin);
  EXPECT_EQ(first_line_of_load(), "demo for cpu: " + plugin);
}

TEST_F(Loader, TheHostsOwnTreeCanBeLinksIntoAStore) {
  const std::string tree = dir / "site-packages/archload";
  const std::string command =
      make_link(ARCHLOAD_TEST_BUILD_DIR "/bin/archload", tree + "/bin/archload");
  const std::string linked =
      make_link(FakePlugin{}.build(dir / "store/1/blob"), tree + "/lib/archload/generic/demo.so");
  const std::string runtime = make_link(build_library(dir / "store/2/libcudart.so.88"),
                                        dir / "site-packages/nvidia/cu13/lib/libcudart.so.88");
  for (const std::string& started : {command, make_link(command, dir / "user/bin/archload")}) {
    EXPECT_EQ(run({started, "load", "demo", "--gpu", "cpu"}).first_line(),
              "demo for cpu: " + linked);
    EXPECT_EQ(run({started, "find", "libcudart.so.88"}).first_line(), runtime + " (found via pip)");
  }
}

TEST_F(Loader, OriginInTheLibraryPathIsTheProgramsFolder) {
  std::string to_top;
  for (int level = 0; level < 32; ++level) to_top += "/..";
  const std::string library = build_library(dir / "libs/libbeside.so", "char table[99999] = {1};");
  FakePlugin{.flags = {library}}.build(plugin);
  build_library(dir / "libs/libcudart.so.88");
  for (const std::string token : {"$ORIGIN", "${ORIGIN}"}) {
    const RunOptions options{{{"LD_LIBRARY_PATH", token + to_top + dir / "libs"}}};
    EXPECT_MENTIONS(run_archload({"find", "libcudart.so.88"}, options).out, "via LD_LIBRARY_PATH");
    write_file(library, read_file(library).substr(0, 5000));
    EXPECT_MENTIONS(first_line_of_load(options), "libbeside.so, which is truncated");
  }
}

TEST_F(Loader, ALinksNamesAreListedUpToTheRealFile) {
  const std::string real = write_file(dir / "store/file", "");
  make_link("../store/file", dir / "tree/file");
  make_link(dir / "tree/file", dir / "lone");
  EXPECT_EQ(host::os::link_chain(dir / "lone"), (Names{dir / "lone", dir / "tree/file", real}));
  EXPECT_EQ(host::os::link_chain(real), Names{real});
  EXPECT_LT(host::os::link_chain(make_link("loop", dir / "loop")).size(), 50U);
}

TEST_F(Loader, EachRefusalNamesItsFileAndItsRemedy) {
  const std::string library = dir / "libpart.so";
  const auto expect = [&](const char* words, const char* remedy) {
    EXPECT_MENTIONS(first_line_of_load(), "needs " + library + ", which was refused", words,
                    remedy);
  };
  FakePlugin{.flags = {build_library(library), "-Wl,-rpath,$ORIGIN"}}.build(plugin);

  build_library(library, "__thread char big[1 << 20]; char* use(void) { return big; }",
                {"-ftls-model=initial-exec"});
  expect("static TLS block", "LD_PRELOAD");
  build_library(library, "", {"-Wl,-z,nodlopen"});
  expect("cannot be dlopen()ed", "without -z nodlopen");
  set_byte(build_library(library), EI_OSABI, ELFOSABI_FREEBSD);
  expect("OS ABI invalid", "another system");
  set_byte(build_library(library), EI_ABIVERSION, 99);
  expect("ABI version invalid", "older system");
  set_byte(build_library(library), EI_PAD, 1);
  expect("nonzero padding", "damaged");
  // The segment after the headers' own.
  set_byte(build_library(library),
           sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr) + offsetof(Elf64_Phdr, p_offset), 8);
  EXPECT_MENTIONS(first_line_of_load(), "needs " + library, "not page-aligned", "patchelf");
}

TEST_F(Loader, AnExecutableStackHasARemedy) {
  FakePlugin{.flags = {"-Wl,-z,execstack"}}.build(plugin);
  const std::string line = first_line_of_load();
  if (line.starts_with("demo for cpu")) GTEST_SKIP() << "only glibc 2.41 and later refuse it";
  EXPECT_MENTIONS(line, "noexecstack");
}

// These take a newer glibc, SELinux, an older processor or a mount of one's own to bring about.
TEST_F(Loader, RefusalsOfOtherSystemsAreKnownByTheirWords) {
  const std::pair<std::string, const char*> refusals[] = {
      {"cannot enable executable stack as shared object requires: Invalid argument", "execstack=2"},
      {"failed to map segment from shared object", "noexec"},
      {"cannot map zero-fill pages", "ulimit -v"},
      {"cannot restore segment prot after reloc: Permission denied", "-fPIC"},
      {"cannot change memory protections", "max_map_count"},
      {"CPU ISA level is lower than required", "-march"},
      {"cannot open shared object file: Too many open files", "ulimit -n"},
      {"cannot open shared object file: Operation not permitted", "policy"},
      {"cannot create shared object descriptor: Cannot allocate memory", "memory"}};
  for (const auto& [reason, remedy] : refusals) {
    const host::os::LoaderError error = host::os::read_refusal("/odd: name/lib.so: " + reason);
    EXPECT_EQ(error.file, "/odd: name/lib.so");
    EXPECT_EQ(error.reason, reason);
    EXPECT_MENTIONS(error.remedy, remedy);
  }
  EXPECT_MENTIONS(host::os::read_refusal("lib.so: something new").remedy, "LD_DEBUG");
}

TEST_F(Loader, AFileThatItPassesOverIsNotCalledAbsent) {
  const std::string library = build_library(dir / "libpart.so");
  FakePlugin{.flags = {library, "-Wl,-rpath,$ORIGIN"}}.build(plugin);
  set_byte(library, offsetof(Elf64_Ehdr, e_machine), EM_S390);
  EXPECT_MENTIONS(first_line_of_load(), library + " is built for");
  remove_all(library);
  make_link(dir / "collected", library);
  EXPECT_MENTIONS(first_line_of_load(), library + " is a dangling link");
}

TEST_F(Loader, AMissingSymbolIsTracedToItsCause) {
  const std::pair<const char*, const char*> symbols[] = {
      {"PyLong_AsNativeBytes", "Python's"},
      {"__cudaRegisterLinkedBinary_1_a_cu", "-rdc"},
      {"__asan_of_the_future", "sanitizer"},
      {"my_cuda_launcher", "Link it to the library that defines"},
      {"_ZN4math5scaleEi", "math::scale(long) instead"},
      {"_ZN4math4nameERKSs", "-D_GLIBCXX_USE_CXX11_ABI=1"}};
  const Arguments flags{
      build_library(dir / "libcudart.so.88"),
      build_library(dir / "libmath.so",
                    "int _ZN4math5scaleEl, "
                    "_ZN4math4nameERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE;"),
      "-Wl,-rpath,$ORIGIN"};
  for (const auto& [symbol, remedy] : symbols) {
    build_using(symbol, flags);
    EXPECT_MENTIONS(first_line_of_load(), symbol, remedy);
  }
}

}  // namespace
}  // namespace archload::test
