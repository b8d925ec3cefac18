"""The benchmark's ops, written as each peer's users would write them."""

from pathlib import Path
from typing import Any

import torch

NEIGHBORS = Path(__file__).parents[2] / "examples" / "neighbors"

_TVM_NO_OP = """
tvm::ffi::Tensor returning_no_op(tvm::ffi::TensorView a) {
  return tvm::ffi::Tensor::FromEnvAlloc(TVMFFIEnvTensorAlloc, a.shape(), a.dtype(), a.device());
}
"""

_KNN_DECLARATIONS = """
std::tuple<at::Tensor, at::Tensor> knn(at::Tensor x, at::Tensor y, int64_t k);
std::tuple<at::Tensor, at::Tensor> knn_backward(at::Tensor grad, at::Tensor x, at::Tensor y,
                                                at::Tensor ids);
"""

# The example's own kernels, for float32 alone.
_KNN = """
#include <ATen/ATen.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include "kernels.cuh"

std::tuple<at::Tensor, at::Tensor> knn(at::Tensor x, at::Tensor y, int64_t k) {
  TORCH_CHECK(x.is_cuda() && x.is_contiguous() && y.is_contiguous() && x.size(1) == y.size(1));
  const c10::cuda::CUDAGuard guard(x.device());
  at::Tensor d2 = at::empty({y.size(0), k}, x.options());
  at::Tensor ids = at::empty({y.size(0), k}, x.options().dtype(at::kLong));
  knn_kernel<<<blocks_for(y.size(0)), kThreads, 0, c10::cuda::getCurrentCUDAStream()>>>(
      x.data_ptr<float>(), y.data_ptr<float>(), d2.data_ptr<float>(), ids.data_ptr<int64_t>(),
      x.size(0), y.size(0), x.size(1), k);
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return {d2, ids};
}

std::tuple<at::Tensor, at::Tensor> knn_backward(at::Tensor grad, at::Tensor x, at::Tensor y,
                                                at::Tensor ids) {
  const c10::cuda::CUDAGuard guard(x.device());
  at::Tensor grad_x = at::empty_like(x), grad_y = at::empty_like(y);
  knn_backward_kernel<<<blocks_for(x.numel() + y.numel()), kThreads, 0,
                        c10::cuda::getCurrentCUDAStream()>>>(
      grad.data_ptr<float>(), x.data_ptr<float>(), y.data_ptr<float>(), ids.data_ptr<int64_t>(),
      grad_x.data_ptr<float>(), grad_y.data_ptr<float>(), x.size(0), y.size(0), x.size(1),
      ids.size(1));
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return {grad_x, grad_y};
}
"""


def tvm_returning_no_op() -> Any:
    import tvm_ffi.cpp

    module = tvm_ffi.cpp.load_inline("no_op", cpp_sources=_TVM_NO_OP, functions=["returning_no_op"])
    return module.returning_no_op


def extension_knn() -> Any:
    """Through pybind11 and an autograd.Function, which is quicker than through torch.library."""
    from torch.utils.cpp_extension import load_inline

    extension = load_inline(
        "knn",
        "#include <torch/python.h>\n" + _KNN_DECLARATIONS,
        _KNN,
        functions=["knn", "knn_backward"],
        extra_include_paths=[str(NEIGHBORS)],
        extra_cflags=["-O2"],
        extra_cuda_cflags=["-O2"],
        no_implicit_headers=True,
    )

    class Knn(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(ctx: Any, x: torch.Tensor, y: torch.Tensor, k: int) -> Any:
            distances, indices = extension.knn(x, y, k)
            ctx.save_for_backward(x, y, indices)
            ctx.set_materialize_grads(False)
            return distances, indices

        @staticmethod
        def backward(ctx: Any, grad: torch.Tensor, _: None) -> Any:
            return *extension.knn_backward(grad.contiguous(), *ctx.saved_tensors), None

    return Knn.apply
