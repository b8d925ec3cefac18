"""A jitted chain of small ops, through archload and through jax-tvm-ffi, in one run.

Needs a GPU, JAX for it, ninja, apache-tvm-ffi and jax-tvm-ffi. Both sides launch one kernel.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path
from timeit import Timer
from typing import Any

import jax
import jax_tvm_ffi
import tvm_ffi.cpp
from in_turn import Sampler, compare

import archload

CHAIN = 20
KERNEL = """
__global__ void add_one_kernel(const float* x, float* y, int count) {
  if (threadIdx.x < count) y[threadIdx.x] = x[threadIdx.x] + 1;
}
"""
OURS = """
#include <archload/plugin.hpp>
void add_one(const archload::Context& call, archload::Tensor x, archload::MutableTensor y) {
  add_one_kernel<<<1, 256, 0, call.stream()>>>(x.dense(), y.dense(), x.numel());
}
ARCHLOAD_PLUGIN(chain, "1")
ARCHLOAD_OP(add_one, "x, y")
ARCHLOAD_RETURNS(add_one, "y = like(x)")
"""
THEIRS = """
void add_one(tvm::ffi::TensorView x, tvm::ffi::TensorView y) {
  auto stream = static_cast<cudaStream_t>(TVMFFIEnvGetStream(kDLCUDA, x.device().device_id));
  add_one_kernel<<<1, 256, 0, stream>>>(static_cast<const float*>(x.data_ptr()),
                                        static_cast<float*>(y.data_ptr()), x.numel());
}
"""


def chain_time(add_one: Callable[[Any], Any]) -> Sampler:
    """Seconds for one call of the whole chain, to its result."""

    @jax.jit  # type: ignore[untyped-decorator]
    def chain(x: Any) -> Any:
        for _ in range(CHAIN):
            x = add_one(x)
        return x

    x = jax.numpy.zeros(256)
    assert chain(x).tolist() == [CHAIN] * 256
    timer = Timer("chain(x).block_until_ready()", globals={"chain": chain, "x": x})
    return lambda: timer.timeit(50) / 50


def main() -> None:
    module = tvm_ffi.cpp.load_inline("chain", cuda_sources=KERNEL + THEIRS, functions=["add_one"])
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "chain.cu")
        source.write_text(KERNEL + OURS)
        ours = chain_time(archload.open("chain", sources=source).add_one)
    print(f"JAX {jax.__version__}, {jax.devices()[0].device_kind}")
    for in_graph in False, True:
        name = f"add_one_{in_graph}"
        jax_tvm_ffi.register_ffi_target(
            name, module.add_one, platform="gpu", allow_cuda_graph=in_graph
        )
        theirs = chain_time(jax.ffi.ffi_call(name, jax.ShapeDtypeStruct((256,), "float32")))
        peer = "jax-tvm-ffi" + " with allow_cuda_graph" * in_graph
        compare(f"a chain of {CHAIN} ops", ours, peer, theirs, 101)


if __name__ == "__main__":
    main()
