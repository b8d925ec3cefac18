// Source builds for a GPU, with toolkits that only pretend beside the real one.
#pragma once

#include <cstdlib>

#include "jit/fixture.hpp"

namespace archload::test {

class GpuBuild : public SourceBuild {
 protected:
  // An nvcc that answers questions about itself, and compiles nothing.
  std::string toolkit(const std::string& release, const std::string& gpus) const {
    const std::string folder = dir / ("cuda-" + release);
    write_script(folder + "/bin/nvcc",
                 "case $1 in\n--version) echo 'Cuda compilation tools, release " + release +
                     ", V1';;\n--list-gpu-code) printf 'sm_%s\\n' " + gpus +
                     ";;\n*) exit 1;;\nesac");
    return folder + "/bin";
  }

  void put_first_on_path(const std::string& folders) {
    environment["PATH"] = folders + ":" + getenv("PATH");
    environment["CUDA_HOME"] = environment["CUDA_PATH"] = environment["CUDACXX"] = "";
  }
};

}  // namespace archload::test
