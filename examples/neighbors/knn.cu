#include <archload/plugin.hpp>

#include "kernels.cuh"

using namespace archload;

void knn(const Context& call, Tensor x, Tensor y, int64_t k, MutableTensor d2, MutableTensor ids) {
  x.require_ndim(2);
  y.require_shape({kAnySize, x.size(1)});
  ARCHLOAD_REQUIRE(k >= 1 && k <= kMostNeighbors && k <= x.size(0), "'k' is out of range");
  dispatch_dtype<float, double, __half, __nv_bfloat16>(x, [&](auto zero) {
    knn_kernel<decltype(zero)><<<blocks_for(y.size(0)), kThreads, 0, call.stream()>>>(
        x.dense(), y.dense(), d2.dense(), ids.dense(), x.size(0), y.size(0), x.size(1), k);
  });
}

void knn_backward(const Context& call, Tensor grad, Tensor x, Tensor y, Tensor ids,
                  MutableTensor grad_x, MutableTensor grad_y) {
  y.require_shape({ids.size(0), x.size(1)});
  grad.require_shape({ids.size(0), ids.size(1)});
  dispatch_dtype<float, double, __half, __nv_bfloat16>(x, [&](auto zero) {
    knn_backward_kernel<decltype(zero)>
        <<<blocks_for(x.numel() + y.numel()), kThreads, 0, call.stream()>>>(
            grad.dense(), x.dense(), y.dense(), ids.dense(), grad_x.dense(), grad_y.dense(),
            x.size(0), y.size(0), x.size(1), ids.size(1));
  });
}

ARCHLOAD_PLUGIN(neighbors, "1.0")
ARCHLOAD_OP(knn, "x, y, k, distances, indices")
ARCHLOAD_RETURNS(knn, "distances = x.dtype[y.shape[0], k], indices = i64[y.shape[0], k]")
ARCHLOAD_OP(knn_backward, "grad_distances, x, y, indices, grad_x, grad_y")
ARCHLOAD_RETURNS(knn_backward, "grad_x = like(x), grad_y = like(y)")
ARCHLOAD_BACKWARD(knn, knn_backward)
ARCHLOAD_EXAMPLE(knn, "x=f64[500,3], y=f64[200,3], k=8", 1e-12)
