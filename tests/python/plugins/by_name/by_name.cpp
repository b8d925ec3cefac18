// Launches a kernel that it was not compiled with.
#include <archload/images.hpp>

ARCHLOAD_IMAGES(images, "kernel.fatbin")

namespace {

using archload::Context;
using archload::MutableTensor;

archload::Kernel tell_kernel(images, "tell");
archload::Kernel missing_kernel(images, "missing");

void tell(const Context& call, MutableTensor out, int64_t blocks, int64_t shared_bytes,
          int64_t cluster, bool dependent) {
  tell_kernel.launch(call, {blocks, 32, shared_bytes, cluster, dependent}, out.data(), 7,
                     shared_bytes);
}

void wrong_size(const Context& call, MutableTensor out) {
  tell_kernel.launch(call, {1, 32, 4}, out.data(), 7, 4);
}

void wrong_name(const Context& call, MutableTensor) { missing_kernel.launch(call, {1, 32}); }

}  // namespace

ARCHLOAD_PLUGIN(by_name, "1.0")
ARCHLOAD_OP(tell, "out, blocks=1, shared_bytes=4, cluster=0, dependent=False")
ARCHLOAD_OP(wrong_size, "out")
ARCHLOAD_OP(wrong_name, "out")
