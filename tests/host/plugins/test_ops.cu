// Ops that show the tests what a plugin receives.
#include <archload/plugin.hpp>
#include <cstring>
#include <stdexcept>

using archload::Context;
using archload::MutableTensor;
using archload::Optional;
using archload::Tensor;

#ifdef ARCHLOAD_FAST_MATH
constexpr int32_t kVariantMark = 1;
#else
constexpr int32_t kVariantMark = 2;
#endif

// Outside any anonymous namespace, so that every variant defines the same symbols.
inline int32_t& calls_so_far() {
  static int32_t calls = 0;
  return calls;
}

#ifdef ARCHLOAD_WITH_CUDA
__global__ void write_mark(int32_t* out) { *out = kVariantMark; }

__global__ void copy_reversed(float* to, const float* from, int64_t count) {
  for (int64_t index = threadIdx.x; index < count; index += blockDim.x) {
    to[index] = from[count - 1 - index];
  }
}
#endif

namespace {

struct State {
  archload::Device device;
  int32_t ordinal;
};

State* make_state(const Context& call) {
  static State states[16];
  static int32_t made = 0;
  const int32_t ordinal = __atomic_fetch_add(&made, 1, __ATOMIC_RELAXED);
  State* state = states + ordinal % 16;
  *state = {call.device(), ordinal};
  return state;
}

void read_state(const Context& call, MutableTensor out) {
  const State& state = call.state<State>();
  const int32_t values[] = {state.device.type, state.device.index, state.ordinal};
  std::memcpy(out.data<int32_t>(), values, sizeof values);
}

void count_calls(const Context&, MutableTensor out) { *out.data<int32_t>() = ++calls_so_far(); }

void mark([[maybe_unused]] const Context& call, MutableTensor out) {
#ifdef ARCHLOAD_WITH_CUDA
  if (call.on_gpu()) return write_mark<<<1, 1, 0, call.stream()>>>(out.data<int32_t>());
#endif
  *out.data<int32_t>() = kVariantMark;
}

void reverse(const Context& call, MutableTensor values) {
  values.require_contiguous();
  float* data = values.data<float>();
  auto* saved = static_cast<float*>(call.scratch());
  const int64_t count = values.numel();
#ifdef ARCHLOAD_WITH_CUDA
  if (call.on_gpu()) {
    copy_reversed<<<1, 64, 0, call.stream()>>>(saved, data, count);
    archload::check_cuda(
        cudaMemcpyAsync(data, saved, count * sizeof(float), cudaMemcpyDefault, call.stream()),
        "copying");
    return;
  }
#endif
  for (int64_t index = 0; index < count; ++index) saved[index] = data[count - 1 - index];
  std::memcpy(data, saved, count * sizeof(float));
}

size_t reverse_scratch(const Context&, MutableTensor values) {
  return values.numel() * sizeof(float);
}

void echo(const Context& call, MutableTensor out, int64_t count, double scale, bool flag,
          const char* label, Optional<Tensor> extra, Optional<int64_t> limit) {
  snprintf(static_cast<char*>(out.data()), out.numel(), "%lld %g %d %s %s %lld %llu",
           static_cast<long long>(count), scale, static_cast<int>(flag), label,
           extra ? extra->shape_text().text : "none", static_cast<long long>(limit.value_or(-1)),
           reinterpret_cast<unsigned long long>(call.stream()));
}

void corner(const Context&, MutableTensor out, const Tensor& matrix) {
  matrix.require_ndim(2);
  *out.data<float>() = matrix.data<float>()[(matrix.size(0) - 1) * matrix.stride(0) +
                                            (matrix.size(-1) - 1) * matrix.stride(-1)];
}

void misbehave([[maybe_unused]] const Context& call, const char* how) {
  if (std::strcmp(how, "exception") == 0) throw std::out_of_range("the op lost its way");
  if (std::strcmp(how, "integer") == 0) throw 7;
#ifdef ARCHLOAD_WITH_CUDA
  if (call.on_gpu()) return write_mark<<<1, 4096, 0, call.stream()>>>(nullptr);
#endif
  archload::fail(ARCHLOAD_OP_FAILED, "%s", how);
}

#ifdef ARCHLOAD_WITH_CUDA
// With these two, the tests need no CUDA of their own.
void map_memory(const Context&, MutableTensor address, int64_t bytes) {
  archload::check_cuda(
      cudaHostAlloc(static_cast<void**>(address.data()), bytes, cudaHostAllocMapped), "allocating");
}

void synchronize(const Context&) { archload::check_cuda(cudaDeviceSynchronize(), "waiting"); }

ARCHLOAD_OP(map_memory, "address, bytes")
ARCHLOAD_OP(synchronize, "")
#endif

ARCHLOAD_INIT(make_state)
ARCHLOAD_OP(read_state, "out")
ARCHLOAD_OP(count_calls, "out")
ARCHLOAD_OP(mark, "out")
ARCHLOAD_OP(reverse, "values")
ARCHLOAD_SCRATCH(reverse, reverse_scratch)
ARCHLOAD_OP(echo, "out, count, scale = 0.5, flag=True, label='a, b', extra=None, limit=None")
ARCHLOAD_OP(corner, "out, matrix")
ARCHLOAD_OP(misbehave, "how")

}  // namespace

ARCHLOAD_PLUGIN(test_ops, "2.5")
