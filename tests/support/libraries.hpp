// Real shared libraries, built by the C compiler in a few milliseconds and with no need for nvcc.
#pragma once

#include <string>
#include <vector>

#include "support/process.hpp"

namespace archload::test {

// Its soname is its file's name unless `flags` give another. Returns the path.
std::string build_library(const std::string& linux_path, const std::string& c_source = "",
                          const Arguments& flags = {});

// Runs the command with what this system needs beside it, and then `flags`.
Result compile_library(const std::string& path, Arguments command, const Arguments& flags);

// One container's images: "sass 90a", "ptx 75", or with an ISA other than 8.0, "ptx 75 isa 8.8".
// "zstd" at the end marks one as --compress-mode does.
using Images = std::vector<std::string>;

// C source for the sections that nvcc would make. The images have true headers and no kernels.
// `link_stub` is the container that linking with nvcc adds.
std::string device_code_source(const std::vector<Images>& containers, const Images& link_stub = {});

// A plugin whose every op writes `id` to the first int32 of its first argument, as host memory.
struct FakePlugin {
  std::string name = "demo";
  std::string id = "0";  // a C expression
  std::string math = "precise";
  std::string cuda = "12.0";  // or "none"
  bool cpu = true;
  int abi = 1;
  std::vector<Images> containers = {{"ptx 70"}};
  std::vector<std::string> ops = {"identify(Tensor! out)"};
  std::string extra_source{};
  Arguments flags{};  // -DINIT=function gives it an init, and -DTABLE=0 an entry that refuses
  std::string version = "1.0";
  // A C condition on `frame` under which every op declines, giving "ID says no" as the reason.
  std::string declines{};

  std::string build(const std::string& path) const;
};

// C source that appends one "x" to a file whenever the library is loaded.
std::string mark_on_load(const std::string& path);

}  // namespace archload::test
