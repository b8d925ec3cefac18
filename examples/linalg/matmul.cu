// An op that calls cuBLAS, through a handle that is made once for each GPU.
#include <archload/plugin.hpp>

#ifdef ARCHLOAD_WITH_CUDA
#include <cublas_v2.h>

#include <mutex>
#endif

namespace {

using archload::Context;
using archload::MutableTensor;
using archload::Tensor;

#ifdef ARCHLOAD_WITH_CUDA
void check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  archload::fail(ARCHLOAD_OP_FAILED, "cuBLAS failed: %s", cublasGetStatusString(status));
}

struct Blas {
  cublasHandle_t handle;
  std::mutex mutex;  // ops can be called from several threads, and a handle has one stream
};

Blas* make_blas(const Context& call) {
  if (!call.on_gpu()) return nullptr;
  cublasHandle_t handle = nullptr;
  check(cublasCreate(&handle));
  return new Blas{handle, {}};
}

ARCHLOAD_INIT(make_blas)

void matmul_on_gpu(const Context& call, float* out, const float* a, const float* b, int rows,
                   int columns, int depth) {
  Blas& blas = call.state<Blas>();
  const std::lock_guard<std::mutex> lock(blas.mutex);
  check(cublasSetStream(blas.handle, call.stream()));
  // cuBLAS is column-major, so it gets the transposes in the other order.
  const float one = 1, zero = 0;
  check(cublasSgemm(blas.handle, CUBLAS_OP_N, CUBLAS_OP_N, columns, rows, depth, &one, b, columns,
                    a, depth, &zero, out, columns));
}
#endif

void matmul([[maybe_unused]] const Context& call, MutableTensor out, Tensor a, Tensor b) {
  const Tensor matrices[] = {out, a, b};
  for (const Tensor& matrix : matrices) {
    matrix.require_ndim(2);
    matrix.require_contiguous();
    ARCHLOAD_REQUIRE(matrix.numel() > 0 && matrix.numel() <= INT32_MAX,
                     "'%s' is empty or too large", matrix.name());
  }
  const int rows = a.size(0), columns = b.size(1), depth = a.size(1);
  ARCHLOAD_REQUIRE(b.size(0) == depth && out.size(0) == rows && out.size(1) == columns,
                   "%s times %s is not %s", a.shape_text().text, b.shape_text().text,
                   out.shape_text().text);
  float* product = out.data<float>();
  const float* left = a.data<float>();
  const float* right = b.data<float>();
#ifdef ARCHLOAD_WITH_CUDA
  if (call.on_gpu()) return matmul_on_gpu(call, product, left, right, rows, columns, depth);
#endif
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) {
      double sum = 0;
      for (int k = 0; k < depth; ++k)
        sum += double{left[row * depth + k]} * right[k * columns + column];
      product[row * columns + column] = static_cast<float>(sum);
    }
  }
}

}  // namespace

ARCHLOAD_OP(matmul, "out, a, b")
ARCHLOAD_EXAMPLE(matmul, "out=f32[96,160], a=f32[96,200], b=f32[200,160]", 1e-5)
