// Where CUDA lies on Arm servers and on Jetson.
#include <elf.h>

#include "host/helpers.hpp"

namespace archload::test {
namespace {

// qemu looks for every absolute path under a folder first, so there a test can lay out a machine.
class EmulatedMachine : public testing::Test {
 protected:
  void SetUp() override {
    const std::optional<std::string> root = get_variable("QEMU_LD_PREFIX");
    if (!root) GTEST_SKIP() << "needs qemu";
    for (const char* folder : {"lib", "lib64"}) make_link(*root + "/" + folder, dir / folder);
  }

  std::string found(const std::string& library) const {
    return run_archload({"find", library}, {{{"QEMU_LD_PREFIX", dir.path()}}}).first_line();
  }

  TempDir dir;
};

TEST_F(EmulatedMachine, TheDriverOfEachJetPackIsFound) {
  for (const std::string folder :
       {"/usr/lib/aarch64-linux-gnu/tegra", "/usr/lib/aarch64-linux-gnu/nvidia",
        "/opt/nvidia/l4t-gpu-libs/openrm"}) {
    copy_file(std::string(kStandInFolder) + "/libcuda.so.1", dir.path() + folder + "/libcuda.so.1");
    EXPECT_MENTIONS(found("driver"), folder + "/libcuda.so.1");
    remove_all(dir.path() + folder);
  }
}

TEST_F(EmulatedMachine, TheToolkitsOfServersAndOfJetsonAreFound) {
  for (const std::string folder : {"/usr/local/cuda-88.0/targets/sbsa-linux/lib",
                                   "/usr/local/cuda-88.0/targets/aarch64-linux/lib"}) {
    build_library(dir.path() + folder + "/libcudart.so.88");
    EXPECT_EQ(found("libcudart.so.88"), folder + "/libcudart.so.88 (found via toolkit)");
    remove_all(dir.path() + folder);
  }
}

TEST(CrossToolkit, TheOtherProcessorsLibrariesArePassedOver) {
  const TempDir dir;
  const std::string own = build_library(dir / "targets/sbsa-linux/lib/libcudart.so.88");
  std::string other = read_file(own);
  char& machine = other[offsetof(Elf64_Ehdr, e_machine)];
  machine = static_cast<char>(machine == EM_X86_64 ? EM_AARCH64 : EM_X86_64);
  for (const std::string target : {"aarch64-linux", "x86_64-linux"}) {
    write_file(dir / "targets/" + target + "/lib/libcudart.so.88", other);
  }
  EXPECT_MENTIONS(run_archload({"find", "libcudart.so.88"}, {{{"CUDA_HOME", dir.path()}}}).out,
                  own);
}

}  // namespace
}  // namespace archload::test
