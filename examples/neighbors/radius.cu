// An output whose size depends on the data: count, wait for the count, allocate, and fill.
#include <archload/plugin.hpp>

#include "kernels.cuh"

using namespace archload;

void radius_search(const Context& call, Tensor x, Tensor y, double radius, DeferredTensor pairs) {
  x.require_ndim(2);
  y.require_shape({kAnySize, x.size(1)});
  ARCHLOAD_REQUIRE(radius >= 0, "'radius' must be 0 or more, not %g", radius);
  auto* starts = static_cast<int64_t*>(call.scratch());
  const auto search = [&](int64_t* found) {
    dispatch_dtype<float, double, __half, __nv_bfloat16>(x, [&](auto zero) {
      radius_kernel<decltype(zero)><<<blocks_for(y.size(0)), kThreads, 0, call.stream()>>>(
          x.dense(), y.dense(), starts, found, x.size(0), y.size(0), x.size(1), radius);
    });
  };
  search(nullptr);
  prefix_sum_kernel<<<1, 1, 0, call.stream()>>>(starts, y.size(0));
  int64_t count = 0;
  check_cuda(cudaMemcpyAsync(&count, starts + y.size(0), sizeof count, cudaMemcpyDeviceToHost,
                             call.stream()),
             "reading the count");
  check_cuda(cudaStreamSynchronize(call.stream()), "counting neighbours");
  const MutableTensor found = pairs.allocate({count, 2});
  if (count > 0) search(found.dense());
}

int64_t radius_scratch(const Context&, Tensor, Tensor y, double, DeferredTensor) {
  return (y.size(0) + 1) * int64_t{sizeof(int64_t)};
}

ARCHLOAD_OP(radius_search, "x, y, radius, pairs")
ARCHLOAD_RETURNS(radius_search, "pairs = i64[?, 2]")
ARCHLOAD_SCRATCH(radius_search, radius_scratch)
ARCHLOAD_DOC(radius_search, "Each (row of y, row of x) that are at most `radius` apart, in order.")
ARCHLOAD_EXAMPLE(radius_search, "x=f64[500,3], y=f64[200,3], radius=0.3", 0)
