#include <elf.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <thread>

#include "audited.hpp"
#include "packed.hpp"

namespace archload::test {
namespace {

#ifdef __aarch64__
const std::string kProcessor = "aarch64";
#else
const std::string kProcessor = "x86_64";
#endif

class AuditWheel : public testing::Test {
 protected:
  std::string pack(const std::string& platform = "linux_" + kProcessor) const {
    return write_zip(work / ("demo-1.0-" + python + "-" + platform + ".whl"), entries,
                     {{link, 0120777}});
  }

  // Every audit must leave the temporary folder as it found it.
  Audited audit(const std::string& path, const Arguments& arguments = {}) const {
    Audited audited(path, arguments, {{"TMPDIR", temporary.path()}});
    EXPECT_TRUE(std::filesystem::is_empty(temporary.path()));
    return audited;
  }

  std::string library(const Images& images, const Arguments& flags = {}) const {
    return read_file(foreign(work / "ops.so", images, flags));
  }

  void require(const std::string& requirement) {
    entries["demo-1.0.dist-info/METADATA"] =
        "Name: demo\nRequires-Dist: " + requirement + "\n\nRequires-Dist: torch\n";
  }

  // Rewrites the unpacked size of every entry in the central directory.
  static void declare_size(const std::string& path, uint32_t size) {
    std::string bytes = read_file(path);
    for (size_t at = bytes.find("PK\1\2"); at != std::string::npos;
         at = bytes.find("PK\1\2", at + 1)) {
      std::memcpy(&bytes[at + 24], &size, sizeof size);
    }
    write_file(path, bytes);
  }

  const TempDir work;
  const TempDir temporary;
  std::map<std::string, std::string> entries;
  std::string link;
  std::string python = "py3-none";
};

TEST_F(AuditWheel, JudgesTheLayoutThatAnInstallerWouldMake) {
  entries = {{"demo/__init__.py", ""},
             {"demo/sm90/ops.abi3.so", library({"sass 90a"})},
             {"demo-1.0.data/platlib/demo/sm100/ops.abi3.so", library({"sass 80", "sass 100"})}};
  const Audited audited = audit(pack(), {"--require", "sm80,sm90a"});
  EXPECT_EQ(audited.status, 0);
  EXPECT_EQ(audited.problems(), "[]");
  EXPECT_EQ(audited.json["selection"][0]["root"], "demo");
  EXPECT_EQ(audited.gets("sm86"), "demo/sm100/ops.abi3.so");
  EXPECT_OMITS(audited.json.dump(), temporary.path());
  EXPECT_EQ(audit(pack(), {"--require", "sm120"}).status, 1);
}

TEST_F(AuditWheel, HoldsItToItsTag) {
  std::string bytes = read_file(build_library(
      work / "ops.so",
      device_code_source({{"sass 90"}}) + "int gettid(); int f(void) { return gettid(); }"));
  entries = {{"demo/ops.so", bytes}};
  const Audited sound = audit(pack("manylinux_2_31_" + kProcessor));
  EXPECT_EQ(sound.problems(), "[]");
  EXPECT_EQ(sound.json["least_glibc"], "2.30");
  EXPECT_MENTIONS(audit(pack("manylinux2014_" + kProcessor)).problem("glibc-above-tag"), "error",
                  "promises glibc 2.17, and 2.30 is needed");
  EXPECT_MENTIONS(audit(pack("any")).problem("no-platform-tag"), "demo/ops.so");

  const Audited mistagged = audit(pack("linux_ppc64le"));
  EXPECT_MENTIONS(mistagged.problem("wrong-cpu"), "is for ppc64");
  EXPECT_EQ(mistagged.gets("sm90"), "nothing");
  bytes[offsetof(Elf64_Ehdr, e_machine)] = EM_PPC64;
  entries = {{"demo/ops.so", bytes}};
  EXPECT_EQ(audit(pack("linux_ppc64le"), {"--require", "sm90"}).problems(), "[]");
}

TEST_F(AuditWheel, HoldsItToTheCxxRuntimeAndLibcOfItsTag) {
  const std::string runtime =
      build_library(work / "libstdc++.so.6", "void f(void) {}",
                    {"-Wl,--version-script=" + write_file(work / "map", "GLIBCXX_3.4.21 { f; };")});
  entries = {{"demo/a.so",
              read_file(build_library(work / "a.so", "void f(); void* use = f;", {runtime}))}};
  EXPECT_MENTIONS(audit(pack("manylinux2014_" + kProcessor)).problem("libstdcxx-above-tag"),
                  "error", "promises GLIBCXX_3.4.19, and GLIBCXX_3.4.21 is needed: demo/a.so");
  EXPECT_EQ(audit(pack("manylinux_2_24_" + kProcessor)).problems(), "[]");
  EXPECT_MENTIONS(audit(pack("musllinux_1_2_" + kProcessor)).problem("wrong-libc"),
                  "glibc is needed");
  EXPECT_MENTIONS(audit(pack("win_amd64")).problem("wrong-system"), "demo/a.so");
}

TEST_F(AuditWheel, HoldsItToItsPythonTags) {
  const std::string module = library({"sass 90"});
  const auto mismatch = [&](const std::string& tags, const Arguments& suffixes) {
    python = tags;
    entries.clear();
    for (const std::string& suffix : suffixes) entries["demo/ops" + suffix] = module;
    return audit(pack()).problem("python-tag-mismatch");
  };
  const std::string for_312 = ".cpython-312-x86_64-linux-gnu.so";
  for (const char* tags : {"cp38-abi3", "py3-none", "cp311-cp311", "cp312-cp312t"}) {
    EXPECT_MENTIONS(mismatch(tags, {for_312}), "error", tags, for_312);
  }
  EXPECT_MENTIONS(mismatch("cp313-cp313t", {".abi3.so"}), "error");
  EXPECT_MENTIONS(mismatch("py3-none", {for_312, ".cpython-313-x86_64-linux-gnu.so"}), "warning");
  EXPECT_EQ(mismatch("cp312-cp312", {for_312}), "");
  EXPECT_EQ(mismatch("cp312-none", {for_312}), "");
  EXPECT_EQ(mismatch("cp38-abi3", {for_312, ".abi3.so"}), "");
}

TEST_F(AuditWheel, FindsWhatMustNotBeInIt) {
  const std::string plain = read_file(build_library(work / "a.so"));
  entries = {{"demo.libs/libcuda-0a1b2c3d.so.580.1", plain},
             {"demo/stubs/libcuda.so", plain},
             {"demo/stack.so", read_file(build_library(work / "b.so", "", {"-Wl,-z,execstack"}))},
             {"demo/debugger.dll", "MZ"}};
  const Audited audited = audit(pack());
  EXPECT_EQ(audited.json["problems"].size(), 2) << audited.problems();
  EXPECT_MENTIONS(audited.problem("bundled-system-library"), "error",
                  ": demo.libs/libcuda-0a1b2c3d.so.580.1.");
  EXPECT_MENTIONS(audited.problem("executable-stack"), "warning", ": demo/stack.so.");
}

TEST_F(AuditWheel, AWindowsWheelIsAudited) {
  entries = {{"demo/ops.cp312-win_amd64.pyd",
              Dll{.imports = {"Kernels.DLL", "KERNEL32.dll", "api-ms-win-crt-heap-l1-1-0.dll",
                              "python312.dll"},
                  .exports = {"PyInit_ops"}}
                  .bytes()},
             {"demo.libs/kernels.dll", Dll{.containers = container({entry("sass 80", "")}),
                                           .imports = {"cublas64_12.dll", "zlib1.dll"}}
                                           .bytes()}};
  python = "cp312-cp312";
  const Audited audited = audit(pack("win_amd64"), {"--require", "sm86,sm90"});
  EXPECT_EQ(audited.json["problems"].size(), 3) << audited.problems();
  EXPECT_MENTIONS(audited.problem("requirement-not-met"), "ops does not serve sm90");
  EXPECT_MENTIONS(audited.problem("missing-library"),
                  "zlib1.dll is needed by demo.libs/kernels.dll");
  EXPECT_MENTIONS(audited.problem("undeclared-cuda-library"), "cublas64_12.dll",
                  "nvidia-cublas-cu12");
  require("torch");
  EXPECT_EQ(audit(pack("win_amd64"), {"--require", "sm86", "--provided", "zlib*"}).problems(),
            "[]");
  EXPECT_MENTIONS(audit(pack("win_arm64")).problem("wrong-cpu"), "is for aarch64");
  python = "cp39-abi3";
  EXPECT_MENTIONS(audit(pack("win_amd64")).problem("python-tag-mismatch"),
                  "ops.cp312-win_amd64.pyd");
}

TEST_F(AuditWheel, SeveralAreAuditedAtOnce) {
  entries = {{"demo/ops.so", library({"sass 90"})}};
  const std::string on_linux = pack();
  entries = {{"demo/ops.dll", Dll{container({entry("sass 80", "")})}.bytes()}};
  const std::string on_windows = pack("win_amd64");
  const Audited both = audit(on_linux, {on_windows});
  EXPECT_EQ(both.status, 0);
  EXPECT_EQ(both.json["audits"][1]["files"][0]["path"], "demo/ops.dll");
  const std::string baseline = write_file(work / "old.json", both.json.dump());
  EXPECT_EQ(audit(on_windows, {on_linux, "--baseline", baseline}).status, 0);

  const Audited gated = audit(work / "absent.whl", {on_linux, on_windows, "--require", "sm90"});
  EXPECT_EQ(gated.status, 1);
  EXPECT_EQ(gated.json["failed"], nlohmann::json(Arguments{work / "absent.whl", on_windows}));
  EXPECT_MENTIONS(run_archload({"audit", on_linux, on_windows}).out, "== " + on_windows,
                  "All 2 pass.");
}

TEST_F(AuditWheel, TakesLibrariesFromTheWheelsItRequires) {
  entries = {{"demo/ops.so", library({"sass 90"}, needing(work, {"libcublas.so.12"}))}};
  require("nvidia-cublas");  // which is CUDA 13's
  EXPECT_MENTIONS(audit(pack()).problem("undeclared-cuda-library"), "warning",
                  "nvidia-cublas-cu12");
  for (const char* enough : {"nvidia_cublas_cu12>=12.4; sys_platform == 'linux'", "torch==2.9"}) {
    require(enough);
    EXPECT_EQ(audit(pack()).problems(), "[]") << enough;
  }

  Arguments flags = needing(work, {"libtvm_ffi.so"});
  entries = {{"demo/ops.so", library({"sass 90"}, flags)}};
  require("apache-tvm-ffi");
  EXPECT_EQ(audit(pack()).problems(), "[]");
  require("numpy");
  EXPECT_MENTIONS(audit(pack()).problem("missing-library"), "libtvm_ffi.so");
  flags.emplace_back("-Wl,-rpath,$ORIGIN/../other/lib");
  entries["demo/ops.so"] = library({"sass 90"}, flags);
  EXPECT_MENTIONS(audit(pack()).problem("library-from-another-wheel"), "warning", "other/lib/");
}

TEST_F(AuditWheel, AnRpathCannotReachThisMachine) {
  Arguments flags = needing(work, {"libhere.so"});
  flags.push_back("-Wl,-rpath,$ORIGIN/../../../../../../../../.." + work.path());
  entries = {{"demo/ops.so", library({"sass 90"}, flags)}};
  EXPECT_MENTIONS(audit(pack()).problem("missing-library"), "libhere.so");
}

TEST_F(AuditWheel, UnpacksNothingOutsideItsFolder) {
  const std::string bytes = library({"sass 90"});
  link = "demo/link.so";
  entries = {{"../up.so", bytes},           {"demo/../../twice.so", bytes},
             {work / "absolute.so", bytes}, {link, work.path()},
             {link + "/through.so", bytes}, {"demo/ops.so", bytes},
             {"demo/./ops.so", bytes},      {"demo/ops.so/under.so", bytes}};
  const Audited audited = audit(pack());
  EXPECT_EQ(audited.status, 1);
  EXPECT_MENTIONS(audited.problem("unsafe-entry"), "../up.so leads outside",
                  "twice.so leads outside", "absolute.so leads outside",
                  "link.so is a symbolic link", "demo/ops.so takes the place",
                  "under.so takes the place");
  EXPECT_FALSE(exists(work / "absolute.so"));
  EXPECT_FALSE(exists(work / "through.so"));
}

TEST_F(AuditWheel, RefusesSizesPastItsLimits) {
  entries = {{"demo/a.so", library({"sass 90"})}};
  const auto refusal = [&](uint32_t declared) {
    const std::string path = pack();
    declare_size(path, declared);
    const Audited audited = audit(path);
    EXPECT_EQ(audited.status, 1);
    return audited.error();
  };
  EXPECT_MENTIONS(refusal(4'100'000'000), "'demo/a.so' unpacks to 4.1 GB", "limit of 4.0 GB");
  EXPECT_MENTIONS(refusal(100), "larger than the archive declares");
  for (const char* name : {"b.so", "c.so", "d.so", "e.so"}) entries[name] = "text";
  EXPECT_MENTIONS(refusal(3'900'000'000), "limit of 16.0 GB");
  entries.clear();
  entries["demo/a.so"].resize(65'000'000, 'x');
  EXPECT_MENTIONS(audit(pack()).error(), "200 times its own size");
}

TEST_F(AuditWheel, NamesADamagedArchive) {
  entries = {{"demo/ops.so", library({"sass 90"})}};
  const std::string path = pack();
  std::string bytes = read_file(path);
  EXPECT_MENTIONS(audit(write_file(path, bytes.substr(0, 500))).error(), "cut short");
  EXPECT_MENTIONS(audit(write_file(path, "")).error(), "is empty");
  EXPECT_MENTIONS(audit(work / "absent.whl").error(), "does not exist");
  bytes.replace(300, 8, "garbage!");
  EXPECT_MENTIONS(audit(write_file(path, bytes)).error(), "'demo/ops.so' cannot be unpacked");
}

TEST_F(AuditWheel, TidiesUpWhenEnded) {
  for (int index = 0; index < 2000; ++index) entries[std::to_string(index) + "/a.so"] = "text";
  const std::string path = pack();
  int status = 0;
  // On a busy machine the audit can be over before the signal is sent.
  for (int attempt = 0; attempt < 5 && status != 128 + SIGTERM; ++attempt) {
    Process process({ARCHLOAD_TEST_BUILD_DIR "/bin/archload", "audit", path},
                    {.environment = {{"TMPDIR", temporary.path()}}});
    for (int waits = 0; waits < 5000 && std::filesystem::is_empty(temporary.path()); ++waits) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    kill(process.pid(), SIGTERM);
    status = process.wait().status;
    EXPECT_TRUE(std::filesystem::is_empty(temporary.path()));
  }
  EXPECT_EQ(status, 128 + SIGTERM);
}

}  // namespace
}  // namespace archload::test
