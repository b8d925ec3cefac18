// The kernels in one unpacked image.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "binary/bytes.hpp"

namespace archload::host {

struct Kernel {
  std::string name;    // mangled
  bool empty = false;  // it only returns or traps, as when `#if __CUDA_ARCH__` leaves out its body
};

// Throws BadFile.
std::vector<Kernel> read_cubin_kernels(const Bytes& cubin);

std::vector<Kernel> read_ptx_kernels(std::string_view ptx);

// A mangled name without its template and function arguments: "marlin::Marlin". A CUTLASS kernel
// keeps its first argument's name, as all have one launcher.
std::string kernel_family(std::string_view name);

// A name without the parts that change from build to build: the hashes of unnamed namespaces, and
// the namespaces in which CUB and Thrust record their version and the list of architectures.
std::string lasting_kernel_name(std::string_view name);

}  // namespace archload::host
