// The gate passes only what it has seen to be true, and finds no fault where there is none.
#include <elf.h>

#include <cstring>
#include <functional>

#include "gate.hpp"

namespace archload::test {
namespace {

class Strict : public Gate {
 protected:
  std::string explain(Arguments target) const {
    target.insert(target.begin(), {"explain", "ops", "--foreign", "--root", root.path()});
    return run_archload(target).out;
  }

  // A linked container and its relocatable units.
  // The second unit is libcudadevrt's.
  void build_linked(const Images& linked, const std::string& units) const {
    using namespace std::string_literals;
    const std::string names = "def _4_k_cu_k\0def _22_cuda_device_runtime_cu_1\0"s;
    build_library(root / "libops.so",
                  device_code_source({}, linked) +
                      section_source("__nv_module_id", write_file(elsewhere / "names", names)) +
                      section_source("__nv_relfatbin", write_file(elsewhere / "units", units)));
  }

  static void edit(const std::string& path, const std::function<void(std::string&)>& change) {
    std::string content = read_file(path);
    change(content);
    write_file(path, content);
  }

  // Moves the last segment within the file's pages.
  static void shift_last_segment(std::string& file, uint64_t bytes) {
    Elf64_Ehdr header;
    std::memcpy(&header, file.data(), sizeof header);
    std::vector<Elf64_Phdr> segments(header.e_phnum);
    std::memcpy(segments.data(), file.data() + header.e_phoff,
                segments.size() * sizeof(Elf64_Phdr));
    const auto last = std::find_if(segments.rbegin(), segments.rend(),
                                   [](const Elf64_Phdr& one) { return one.p_type == PT_LOAD; });
    const std::string content = file.substr(last->p_offset, last->p_filesz);
    last->p_offset += (1 << 20) + bytes;
    file.resize(last->p_offset);
    file += content;
    std::memcpy(file.data() + header.e_phoff, segments.data(),
                segments.size() * sizeof(Elf64_Phdr));
  }

  Audited wheel(const std::string& tags, const ZipEntries& entries) const {
    return Audited(write_zip(elsewhere / "k-1-" + tags + ".whl", entries));
  }

#ifdef __x86_64__
  const std::string machine = "x86_64";
#else
  const std::string machine = "aarch64";
#endif
};

TEST_F(Strict, AStaticRuntimeIsAsNewAsItsCode) {
  for (const Images& images :
       {Images{"sass 90", "ptx 90 isa 9.0"}, Images{"sass 90 isa 1.8 zstd"}}) {
    foreign(root / "libops.so", images);
    EXPECT_EQ(unmet("sm90", {"--driver", "580"}), "");
    EXPECT_MENTIONS(unmet("sm90", {"--driver", "570.124"}), "was built with CUDA 13");
    EXPECT_MENTIONS(explain({"--gpu", "H100", "--driver", "570.124"}), "driver-too-old", "580");
    EXPECT_EQ(audit().json["least_driver"], "13.0");
  }
  // CUDA 12 wrote that ABI for Blackwell.
  foreign(root / "libops.so", {"sass 90 isa 1.7", "sass 100 isa 1.8"});
  EXPECT_EQ(unmet("sm90,sm100", {"--driver", "12.8"}), "");
}

TEST_F(Strict, SoIsThatOfABundledLibrary) {
  const std::string newer = foreign(root / "libnew.so", {"sass 90", "ptx 90 isa 9.0"});
  foreign(root / "ops.so", {"sass 90"}, {newer, "-Wl,-rpath,$ORIGIN"});
  EXPECT_MENTIONS(unmet("sm90", {"--driver", "12.8"}), "needs a driver for CUDA 13.0");
}

TEST_F(Strict, TheDriverMustKnowTheFormatAndTheGpu) {
  build(container({concatenated({entry("sass 90", cubin({kFill}))})}));
  EXPECT_EQ(unmet("sm90", {"--driver", "13.4"}), "");
  EXPECT_MENTIONS(unmet("sm90", {"--driver", "13.0"}), "--concat");
  foreign(root / "libops.so", {"ptx 75"});
  EXPECT_EQ(unmet("RTX 5090", {"--driver", "570"}), "");
  EXPECT_MENTIONS(unmet("RTX 5090", {"--driver", "550"}),
                  "sm120, which needs a driver for CUDA 12.8");
  EXPECT_MENTIONS(explain({"--gpu", "DGX Spark", "--driver", "570"}), "driver-too-old", "575");
  // The remedy is one upgrade, not two.
  foreign(root / "libops.so", {"ptx 75 isa 9.0"});
  EXPECT_MENTIONS(explain({"--gpu", "RTX 5090", "--driver", "550"}), "driver to 580");
}

TEST_F(Strict, ALinkedNvidiaLibraryNeedsSomeCodeForTheGpu) {
  const std::string nccl =
      build_library(root / "nvidia/libnccl.so.2", device_code_source({{"sass 80"}, {"sass 100"}}));
  const Arguments linking{nccl, "-Wl,-rpath,$ORIGIN/nvidia"};
  foreign(root / "ops.so", {"ptx 80"}, linking);
  EXPECT_EQ(unmet("sm80,sm100"), "");
  EXPECT_MENTIONS(unmet("sm90"), "ops.so does not serve sm90", "nvidia/libnccl.so.2");
  foreign(root / "ops.so", {"ptx 80"});
  build_library(root / "comm.so", "", linking);
  EXPECT_MENTIONS(unmet("sm90"), "comm.so does not serve sm90", "nvidia/libnccl.so.2");
}

TEST_F(Strict, FilesThatShareTheStartOfANameAreEachJudged) {
  const std::string good = foreign(elsewhere / "ops.good.so", {"sass 90"});
  const std::string bad = foreign(elsewhere / "ops.bad.so", {"sass 80"});
  for (const auto& [one, other] :
       Environment{{"libk.attention.so", "libk.gemm.so"},
                   {"libk.so.2", "libk.so.1"},
                   {"ops.so", "ops.gemm.so"},
                   {"ops.cpython-311-x.so", "ops.cpython-312-x.so"},
                   {"sm90/ops.cpython-311-x.so", "generic/ops.cpython-312-x.so"}}) {
    const TempDir folder;
    copy_file(good, folder / one);
    copy_file(bad, folder / other);
    EXPECT_MENTIONS(Audited(folder.path(), {"--require", "sm90"}).problem("requirement-not-met"),
                    other);
  }
  copy_file(good, root / "sm90/ops.cpython-312-x.so");
  copy_file(bad, root / "generic/ops.abi3.so");
  EXPECT_EQ(unmet("sm80,sm90"), "");
}

TEST_F(Strict, TheDriverLinksRelocatableUnitsFromSassOrPtx) {
  const std::string runtime =
      container({entry("sass 80", ""), entry("sass 90", ""), entry("ptx 121", "")});
  const auto coverage = [&](const char* gpu) { return audit().json["files"][0]["gpus"][gpu]; };
  build_linked({"sass 80"}, container({entry("ptx 80", "")}) + runtime);
  EXPECT_EQ(coverage("sm80"), "sass");
  EXPECT_EQ(coverage("sm90"), "ptx");
  EXPECT_EQ(coverage("sm100"), "none");
  EXPECT_EQ(run_archload({"slim", root.path(), "--gpu", "sm90", "--in-place"}).status, 0);
  EXPECT_EQ(coverage("sm90"), "ptx");
  // Compiled for one GPU, and linked for another.
  build_linked({"sass 80"}, container({entry("sass 90", "")}) + runtime);
  EXPECT_EQ(coverage("sm90"), "sass");
  EXPECT_MENTIONS(unmet("sm80"), "device link left out");
  // The device runtime alone serves nothing, but a unit that lacks code may be one that is not
  // used.
  const std::string lacking = container({entry("sass 80", "")});
  build_linked({"sass 80"}, lacking + runtime);
  EXPECT_EQ(coverage("sm90"), "none");
  build_linked({"sass 80"}, lacking + runtime + container({entry("sass 90", "")}));
  EXPECT_EQ(coverage("sm90"), "partial");
  EXPECT_MENTIONS(unmet("sm90"), "device link left out");
}

TEST_F(Strict, AcceptingPartialCoverageDoesNotAcceptTheUnknown) {
  const std::string known = container({entry("sass 90", "")}) + container({entry("sass 80", "")});
  build(known);
  EXPECT_EQ(unmet("sm90", {"--allow-partial"}), "");
  build(known + container({entry("lto 90", "")}));
  EXPECT_MENTIONS(unmet("sm90", {"--allow-partial"}), "(unknown)");
}

TEST_F(Strict, RealMeansMachineCode) {
  build_library(root / "ops.so",
                device_code_source({{"sass 80", "sass 90"}, {"sass 80", "ptx 80"}}));
  EXPECT_EQ(unmet("80-real;90"), "");
  EXPECT_MENTIONS(unmet("90-real"), "no SASS for 90");
}

TEST_F(Strict, ABaselineMissesSassAndMustCompareSomething) {
  foreign(root / "ops.so", {"sass 90"});
  const std::string baseline = save_baseline({"--gpu", "sm90"});
  foreign(root / "ops.so", {"ptx 80"});
  EXPECT_MENTIONS(audit({"--baseline", baseline}).problem("lost-gpu"), "was sass, is ptx");
  EXPECT_MENTIONS(audit({"--baseline", baseline, "--gpu", "sm120"}).problem("nothing-compared"),
                  "error");
  for (const char* option : {"--gpu", "--baseline", "--driver", "--require"}) {
    EXPECT_EQ(audit({option, ""}).status, 2) << option;
  }
}

TEST_F(Strict, ABaselineMissesALibraryOrAWheel) {
  const std::string helper = build_library(root / "libhelper-0a1b2c3d.so.1");
  foreign(root / "ops.so", {"sass 90"}, {helper, "-Wl,-rpath,$ORIGIN"});
  build_library(root / "tools.so");
  const std::string baseline = save_baseline();
  remove_all(helper);
  remove_all(root / "tools.so");
  EXPECT_MENTIONS(audit({"--baseline", baseline}).problem("lost-file"), "error", "libhelper",
                  "tools.so");
  const ZipEntries files{{"k/ops.so", read_file(foreign(root / "ops.so", {"sass 90"}))}};
  EXPECT_EQ(audit({"--baseline", baseline, "--exclude", "tools*"}).problems(), "[]");

  const auto write = [&](const std::string& name) {
    return write_zip(elsewhere / name + "-linux_" + machine + ".whl", files);
  };
  write_file(baseline, Audited(write("k-1-cp311-cp311"), {write("k-1-cp312-cp312")}).json.dump());
  EXPECT_MENTIONS(Audited(write("k-2-cp312-cp312"), {"--baseline", baseline}).problem("lost-file"),
                  "cp311");
  EXPECT_EQ(Audited(write("k-2-cp311-abi3"), {"--baseline", baseline}).problems(), "[]");
}

TEST_F(Strict, ABaselineOfTheFirstReleaseIsRead) {
  const std::string baseline = ARCHLOAD_TEST_SOURCE_DIR "/tests/audit/baseline_0.1.0.json";
  const auto build_with = [&](const char* second) {
    library_of(root / "libops.so.1",
               container({entry("sass 80", cubin({"fill"})), entry(second, cubin({"fill"}))}));
  };
  build_with("sass 90");
  EXPECT_EQ(audit({"--baseline", baseline}).problems(), "[]");
  build_with("sass 100");
  EXPECT_MENTIONS(audit({"--baseline", baseline}).problems(), "lost-gpu", "lost-kernel", "sm90");
}

TEST_F(Strict, DamageFromEditingIsNamedAndNeverLoaded) {
  const auto expect_refused = [&](const std::string& cause) {
    EXPECT_MENTIONS(audit().problem("load-failed"), "error", cause);
    for (const char* command : {"explain", "load"}) {
      const Result result = run_archload({command, "demo", "--root", root.path(), "--gpu", "cpu"});
      EXPECT_EQ(result.status, 1) << result.all();
      EXPECT_MENTIONS(result.all(), cause);
    }
  };
  const std::string plugin = root / "generic/demo.so";
  edit(FakePlugin{.containers = {{"sass 80"}, {"sass 90"}}}.build(plugin),
       [](std::string& file) { file.replace(file.rfind("\x50\xed\x55\xba"), 4, "XXXX"); });
  expect_refused("a place that holds none");

  edit(FakePlugin{}.build(plugin), [](std::string& file) { shift_last_segment(file, 8); });
  expect_refused("not page-aligned");

  const std::string versions =
      "-Wl,--version-script=" + write_file(elsewhere / "map", "V1 { global: aid; };");
  const std::string old =
      build_library(elsewhere / "libold-libaid.so", "void aid(void) {}", {versions});
  build_library(root / "generic/libaid.so", "void aid(void) {}", {versions});
  FakePlugin{.extra_source = "void aid(void); void use(void) { aid(); }",
             .flags = {old, "-Wl,-rpath,$ORIGIN"}}
      .build(plugin);
  // As `patchelf --remove-needed --add-needed` does.
  edit(plugin, [](std::string& file) {
    Elf64_Ehdr header;
    std::memcpy(&header, file.data(), sizeof header);
    Elf64_Phdr segment{};
    for (size_t at = header.e_phoff; segment.p_type != PT_DYNAMIC; at += sizeof segment) {
      std::memcpy(&segment, file.data() + at, sizeof segment);
    }
    Elf64_Dyn needed;
    std::memcpy(&needed, file.data() + segment.p_offset, sizeof needed);
    needed.d_un.d_val += std::strlen("libold-");
    file.replace(segment.p_offset, sizeof needed, bytes_of(needed));
  });
  expect_refused("a version of libold-libaid.so");
}

TEST_F(Strict, ArmLibrariesMustSuitLargePages) {
  const std::string library = build_library(root / "libk.so", "", {"-Wl,-z,max-page-size=65536"});
  edit(library, [](std::string& file) {
    file[offsetof(Elf64_Ehdr, e_machine)] = static_cast<char>(EM_AARCH64);
  });
  EXPECT_EQ(audit().problems(), "[]");
  edit(library, [](std::string& file) { shift_last_segment(file, 4096); });
  EXPECT_MENTIONS(audit().problem("small-pages-only"), "error", "libk.so");
}

TEST_F(Strict, GlibcIsJudgedAsAuditwheelDoes) {
  const auto needing_version = [&](const std::string& version) {
    const std::string map = write_file(elsewhere / "map", version + " { global: aid; };");
    const std::string libc = build_library(elsewhere / "libm.so.6", "void aid(void) {}",
                                           {"-Wl,--version-script=" + map});
    std::string file =
        read_file(build_library(elsewhere / "libk.so", "void aid(void); void use(void) { aid(); }",
                                {libc, "-nostdlib", "-Wl,-z,max-page-size=65536"}));
    file[offsetof(Elf64_Ehdr, e_machine)] = static_cast<char>(EM_AARCH64);
    return ZipEntries{{"k/libk.so", file}};
  };
  EXPECT_EQ(wheel("py3-none-manylinux2014_aarch64", needing_version("GLIBC_2.18")).problems(),
            "[]");
  const ZipEntries packed = needing_version("GLIBC_ABI_DT_RELR");
  for (const char* tags :
       {"py3-none-manylinux_2_28_aarch64", "py3-none-manylinux_2_28_aarch64-sm90",
        "7-py3-none-manylinux_2_28_aarch64-sm90"}) {
    EXPECT_MENTIONS(wheel(tags, packed).problem("glibc-above-tag"), "2.36 is needed");
  }
}

TEST_F(Strict, KnowsPython315AndTheNewestGpus) {
  const std::string module = build_library(
      elsewhere / "ops.so", "void PyModExport_ops(void) {}" + device_code_source({{"sass 100"}}));
  for (const std::string suffix : {"abi3-x86_64-linux-gnu", "abi3t", "abi3"}) {
    const TempDir folder;
    copy_file(module, folder / "sm100/ops." + suffix + ".so");
    const Audited audited(folder.path(), {"--require", "sm100"});
    EXPECT_EQ(audited.problems(), "[]") << suffix;
    EXPECT_EQ(audited.json["files"][0]["gpus"]["sm107"], "sass");
  }
  const std::string tags = "cp315-abi3.abi3t-linux_" + machine;
  EXPECT_EQ(wheel(tags, {{"ops.abi3t.so", read_file(module)}}).problems(), "[]");
  EXPECT_MENTIONS(wheel(tags, {{"ops.abi3.so", read_file(module)}}).problems(),
                  "python-tag-mismatch");
}

TEST_F(Strict, LibrariesAreFoundWhereTheyWillBeInstalled) {
  const std::string dependency =
      build_library(root / "opt/libdep.so.1.2", "", {"-Wl,-soname,libdep.so.1"});
  const std::string user =
      build_library(elsewhere / "libuse.so", "", {dependency, "-Wl,-rpath,$ORIGIN/../../.."});
  EXPECT_EQ(
      wheel("py3-none-linux_" + machine, {{"k/libuse.so", read_file(user)},
                                          {"k-1.data/data/lib/libdep.so.1", read_file(dependency)}})
          .problems(),
      "[]");
  build_library(root / "usr/lib/libuse.so", "", {dependency, "-Wl,-rpath,$ORIGIN"});
  make_link("/etc/alternatives/dep", root / "usr/lib/libdep.so.1");
  make_link("/opt/libdep.so.1.2", root / "etc/alternatives/dep");
  EXPECT_EQ(audit().problems(), "[]");
}

TEST_F(Strict, TooManyLibrariesInOneFolderAreRefused) {
  for (int index = 0; index <= 10'000; ++index)
    write_file(root / "lib" + std::to_string(index) + ".so", "");
  EXPECT_MENTIONS(audit().error(), "over the limit", "10000 libraries");
}

}  // namespace
}  // namespace archload::test
