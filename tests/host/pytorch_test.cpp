// Each way in which a library can differ from the PyTorch in the process. The symbols are
// PyTorch's.
#include <dlfcn.h>

#include "host/helpers.hpp"

namespace archload::test {
namespace {

class PyTorchInUse : public testing::Test {
 protected:
  // libc10.so is loaded, as by `import torch`, and its companions lie beside it.
  void import_torch(const Names& companions, const std::string& c10_source = "") const {
    write_file(dir / "torch/version.py", "__all__ = ['__version__']\n__version__ = '9.9+test'\n");
    for (const std::string& name : companions) build_library(lib + name);
    ASSERT_NE(dlopen(build_library(lib + "libc10.so", c10_source).c_str(), RTLD_NOW), nullptr);
  }

  // The first line of the error for a library that needs libc10.so, and these too.
  std::string refusal(const Names& libraries, const std::string& symbol = "") {
    FakePlugin extension{.flags = {build_library(dir / "link/libc10.so")}};
    for (const std::string& name : libraries) {
      extension.flags.push_back(build_library(dir / "link/" + name));
    }
    if (!symbol.empty()) {
      extension.extra_source = "extern int " + symbol + "; void* use = &" + symbol + ";";
    }
    const std::string root = dir / std::to_string(++extensions);
    extension.build(root + "/demo.so");
    return first_line(error_of([&] { open("demo", rooted(root)).load(cpu()); }).what());
  }

  TempDir dir;
  std::string lib = dir / "torch/lib/";
  int extensions = 0;
};

TEST_F(PyTorchInUse, NoneIsLoaded) {
  EXPECT_MENTIONS(refusal({"libcudart.so.88"}), "needs libc10.so", "Import torch first.");
}

TEST_F(PyTorchInUse, ItIsForOtherDevices) {
  if (!in_own_process()) return;
  import_torch({"libtorch_cpu.so"});
  EXPECT_MENTIONS(refusal({"libcudart.so.88", "libtorch_cuda.so"}),
                  "needs libtorch_cuda.so, from a PyTorch for CUDA",
                  "PyTorch 9.9+test is for the CPU alone");
  EXPECT_MENTIONS(refusal({}, "_ZN2at4cuda26getCurrentDevicePropertiesEv"),
                  "at::cuda::getCurrentDeviceProperties()", "for the CPU alone");
  build_library(lib + "libtorch_hip.so");
  EXPECT_MENTIONS(refusal({"libc10_cuda.so"}), "PyTorch 9.9+test is for ROCm");
}

TEST_F(PyTorchInUse, ItIsForAnotherCuda) {
  if (!in_own_process()) return;
  import_torch({});
  build_library(lib + "libc10_cuda.so", "", {build_library(dir / "link/libcudart.so.89")});
  EXPECT_MENTIONS(refusal({"libcudart.so.88"}), "from CUDA 88", "PyTorch 9.9+test is for CUDA 89");
  EXPECT_MENTIONS(refusal({"libtorch_hip.so"}), "from a PyTorch for ROCm", "is for CUDA");
}

TEST_F(PyTorchInUse, ItIsAnotherVersion) {
  if (!in_own_process()) return;
  import_torch({}, "int _ZN3c104cuda9SetDeviceEab;");
  EXPECT_MENTIONS(refusal({}, "_ZN3c104cuda9SetDeviceEi"), "another version of PyTorch",
                  "needs c10::cuda::SetDevice(int)",
                  "PyTorch 9.9+test has c10::cuda::SetDevice(signed char, bool)");
  EXPECT_MENTIONS(refusal({}, "_ZTIN5torch8autograd4NodeE"), "another version of PyTorch");
  build_library(lib + "libtorch_cuda.so");
  EXPECT_MENTIONS(refusal({"libtorch_cuda_cu.so"}), "another version", "libtorch_cuda_cu.so");
  EXPECT_MENTIONS(refusal({}, "aoti_torch_get_current_stream"), "stable API", "Upgrade PyTorch");
}

TEST_F(PyTorchInUse, ItHasTheOtherStringAbi) {
  if (!in_own_process()) return;
  const std::string check_fail = "_ZN3c106detail14torchCheckFailEPKcS2_jRK";
  import_torch({}, "int " + check_fail + "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE, " +
                       "_ZNK3c106Device3strEv;");
  EXPECT_MENTIONS(refusal({}, check_fail + "Ss"),
                  "built with _GLIBCXX_USE_CXX11_ABI=0, and PyTorch 9.9+test with 1");
  EXPECT_MENTIONS(refusal({}, "_ZNK3c106Device3strB5cxx11Ev"),
                  "ABI=1, and PyTorch 9.9+test with 0");
}

TEST_F(PyTorchInUse, ItHasWhatTheLibraryDoesNotReach) {
  if (!in_own_process()) return;
  import_torch({});
  build_library(lib + "libtorch_python.so", "int THPVariableClass;");
  EXPECT_MENTIONS(refusal({}, "THPVariableClass"), "Link it with -ltorch_python");
  EXPECT_MENTIONS(refusal({"libtorch_python.so"}), "Load " + lib + "libtorch_python.so first");
}

TEST_F(PyTorchInUse, ItIsNotBlamedForWhatIsNotItsOwn) {
  if (!in_own_process()) return;
  import_torch({});
  const std::string own_function = refusal({}, "_Z5my_opN2at6TensorE");
  EXPECT_MENTIONS(own_function, "my_op(at::Tensor)");
  EXPECT_OMITS(own_function, "PyTorch");
  EXPECT_OMITS(refusal({"libtorchaudio.so"}), "PyTorch");
}

}  // namespace
}  // namespace archload::test
