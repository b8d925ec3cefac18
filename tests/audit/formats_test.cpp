// PE files, the forms of device code, and the fuzzers' properties on seeded mutations.
#include "audited.hpp"
#include "fuzz/image_properties.hpp"
#include "fuzz/mutations.hpp"
#include "images/kernels.hpp"
#include "packed.hpp"

namespace archload::test {
namespace {

class Formats : public testing::Test {
 protected:
  // "sass 80, ptx 90"
  static std::string images_in(const std::string& path) {
    const auto json = nlohmann::json::parse(run_archload({"inspect", "--json", path}).out);
    std::string text;
    for (const auto& group : json.at("images")) {
      text += (text.empty() ? "" : ", ") + group.value("kind", "") + " " + group.value("arch", "");
    }
    return text;
  }

  const TempDir dir;
};

TEST_F(Formats, MutatedPeFiles) { expect_properties_hold("pe", check_pe, sample_dll()); }

TEST_F(Formats, MutatedCubins) {
  expect_properties_hold("cubin", check_cubin, cubin({"_Z3addPf", "idle{}"}));
  expect_properties_hold("cubin", check_cubin, sample_containers());
}

TEST_F(Formats, AWindowsLibraryIsInspected) {
  const std::string path = write_file(dir / "ops.dll", sample_dll());
  EXPECT_EQ(images_in(path), "sass 80, sass 90");
  EXPECT_MENTIONS(run_archload({"inspect", path}).out, "x86-64, for Windows",
                  "cudart64_12.dll KERNEL32.dll");
  write_file(path, sample_dll().substr(0, 700));
  EXPECT_MENTIONS(run_archload({"inspect", path}).err, "is truncated: it has 700 bytes");
  write_file(path, "MZ" + std::string(200, '\0'));
  EXPECT_MENTIONS(run_archload({"inspect", path}).err, "is a damaged PE file");
}

TEST_F(Formats, ConcatenatedImagesAreReadOrElseUnknown) {
  std::string packed =
      concatenated({entry("sass 80", cubin({"k"})), entry("sass 90a", cubin({"k"}))});
  EXPECT_EQ(images_in(library_of(dir / "a.so", container({packed}))), "sass 80, sass 90a");
  ++packed[64];  // the count
  const Audited audited(library_of(dir / "a.so", container({packed})));
  EXPECT_EQ(audited.json["files"][0]["gpus"]["sm120"], "unknown");
}

TEST_F(Formats, AGapOfZerosIsSkipped) {
  const std::string path =
      library_of(dir / "a.so", container({entry("sass 80", ""), entry("sass 90", "")}) +
                                   std::string(3 << 20, '\0') + container({entry("sass 90", "")}));
  const Audited audited(path);
  EXPECT_EQ(audited.json["files"][0]["gpus"]["sm90"], "sass");
  EXPECT_EQ(audited.json["files"][0]["gpus"]["sm80"], "partial");
}

TEST_F(Formats, RelocatableUnitsLendTheirPtx) {
  const auto coverage_on_sm90 = [&](const std::string& second_unit) {
    const std::string units = container({entry("sass 80", ""), entry("ptx 80", "")}) + second_unit;
    const std::string path = build_library(
        dir / "a.so", device_code_source({}, {"sass 80"}) +
                          section_source("__nv_relfatbin", write_file(dir / "units", units)));
    EXPECT_EQ(images_in(path), "sass 80");
    EXPECT_EQ(
        run_archload({"slim", path, "--gpu", "sm86,sm90", "--output", dir / "copy.so"}).status, 0);
    remove_all(dir / "copy.so");
    return Audited(path).json["files"][0]["gpus"]["sm90"];
  };
  EXPECT_EQ(coverage_on_sm90(container({entry("ptx 86", "")})), "ptx");
  EXPECT_EQ(coverage_on_sm90(container({entry("sass 80", "")})), "partial");
}

TEST_F(Formats, RocmCodeIsNamed) {
  const std::string elf = build_library(
      dir / "a.so",
      "__attribute__((used, section(\".hip_fatbin\"))) static const char a[] = \"x\";");
  for (const auto& path :
       {elf, write_file(dir / "a.dll", Dll{.other_section = ".hip_fat"}.bytes())}) {
    EXPECT_MENTIONS(run_archload({"inspect", path}).out, "ROCm code, which is not CUDA");
  }
}

TEST(KernelNames, AreGroupedWithoutTheirArguments) {
  for (const auto& [name, family] :
       Environment{{"plain_c", "plain_c"},
                   {"_Z3addPf", "add"},
                   {"_ZN6marlin6MarlinI6__halfLi4EEEvPK4int4", "marlin::Marlin"},
                   {"_ZN2at40_GLOBAL__N__0a1b2c3d_8_a_cu_12345678_1234fillEv", "at::fill"},
                   {"_ZN7cutlass13device_kernelINS_4gemm4GemmIiEEEEvv",
                    "cutlass::device_kernel<cutlass::gemm::Gemm>"},
                   {"_Z99short", "_Z99short"}}) {
    EXPECT_EQ(host::kernel_family(name), family);
  }
}

}  // namespace
}  // namespace archload::test
