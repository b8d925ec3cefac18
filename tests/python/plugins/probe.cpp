// Shows the tests what an op receives. It touches no GPU, so it runs for any device.
#include <string.h>
#include <time.h>

#include <archload/plugin.hpp>

namespace {

using archload::Context;
using archload::MutableTensor;
using archload::Optional;
using archload::Tensor;

// What the latest call of `observe` or `tick` saw.
struct {
  int64_t device_type, device_index, stream, data, scratch, scratch_bytes;
} seen;

int64_t address(const void* pointer) { return reinterpret_cast<intptr_t>(pointer); }

void note(const Context& call, const void* data) {
  seen = {call.device().type, call.device().index,     address(call.stream()),
          address(data),      address(call.scratch()), static_cast<int64_t>(call.scratch_bytes())};
}

void observe(const Context& call, Tensor input, Optional<MutableTensor>, int64_t) {
  note(call, input.data());
}

uint64_t observe_scratch(const Context&, Tensor, Optional<MutableTensor>, int64_t scratch) {
  return scratch;
}

void tick(const Context& call) { note(call, nullptr); }

void recall(const Context&, MutableTensor out) { memcpy(out.data<int64_t>(), &seen, sizeof seen); }

void echo(const Context&, MutableTensor out, int64_t count, double factor, bool flag,
          const char* text, Optional<int64_t> maybe) {
  double* values = out.data<double>();
  values[0] = static_cast<double>(count);
  values[1] = factor;
  values[2] = flag ? 1 : 0;
  values[3] = static_cast<double>(strlen(text));
  values[4] = static_cast<double>(maybe.value_or(-1));
}

// Defaults that PyTorch's schemas cannot hold.
void awkward(const Context&, MutableTensor out, double limit, int64_t count) {
  *out.data<double>() = limit * static_cast<double>(count);
}

// Sets flags[0], then waits up to 20 s for another thread to set flags[1].
void meet(const Context&, MutableTensor flags) {
  int32_t* flag = flags.data<int32_t>();
  __atomic_store_n(&flag[0], 1, __ATOMIC_SEQ_CST);
  for (int waited = 0; __atomic_load_n(&flag[1], __ATOMIC_SEQ_CST) == 0; ++waited) {
    if (waited == 20000) archload::fail(ARCHLOAD_OP_FAILED, "nobody came");
    const timespec millisecond{0, 1000000};
    nanosleep(&millisecond, nullptr);
  }
}

void explode(const Context&, Tensor) { archload::fail(ARCHLOAD_OP_FAILED, "as asked"); }

ARCHLOAD_OP(observe, "input, out=None, scratch=0")
ARCHLOAD_SCRATCH(observe, observe_scratch)
ARCHLOAD_OP(tick, "")
ARCHLOAD_OP(recall, "out")
ARCHLOAD_OP(echo, "out, count, factor=0.5, flag=True, text='a \"b\"', maybe=None")
ARCHLOAD_OP(awkward, "out, limit=inf, count=1")
ARCHLOAD_OP(meet, "flags")
ARCHLOAD_OP(explode, "input")

}  // namespace

ARCHLOAD_PLUGIN(probe, "1.0")
