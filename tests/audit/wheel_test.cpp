#include <elf.h>
#include <zip.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <thread>

#include "audited.hpp"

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
    std::string path = work / ("demo-1.0-py3-none-" + platform + ".whl");
    zip_t* zip = zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
    for (const auto& [name, content] : entries) {
      const auto index = static_cast<zip_uint64_t>(zip_file_add(
          zip, name.c_str(), zip_source_buffer(zip, content.data(), content.size(), 0), 0));
      zip_set_file_compression(zip, index, ZIP_CM_DEFLATE, 1);
      if (name == link)
        zip_file_set_external_attributes(zip, index, 0, ZIP_OPSYS_UNIX, 0120777U << 16);
    }
    EXPECT_EQ(zip_close(zip), 0);
    return path;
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
  EXPECT_MENTIONS(refusal(100'000'000), "200 times its own size");
  EXPECT_MENTIONS(refusal(100), "larger than the archive declares");
  for (const char* name : {"b.so", "c.so", "d.so", "e.so"}) entries[name] = "text";
  EXPECT_MENTIONS(refusal(3'900'000'000), "limit of 16.0 GB");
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
