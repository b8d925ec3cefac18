// A plugin as the first release's guide has it written. It never changes.
#include <archload/plugin.hpp>

struct __half {  // NOLINT(bugprone-reserved-identifier): CUDA's, which authors declared themselves
  uint16_t bits;
};

namespace archload {
ARCHLOAD_DTYPE_OF(__half, kFloat16);
}

namespace {

using archload::Context;
using archload::MutableTensor;
using archload::Optional;
using archload::Tensor;

int* make_state(const Context&) { return new int(100); }

void mix(const Context& call, MutableTensor out, Tensor input, double factor, int64_t offset,
         bool flag, const char* text, Optional<Tensor> extra) {
  out.require_shape_of(input);
  ARCHLOAD_REQUIRE(factor > 0, "'factor' must be positive");
  auto* saved = static_cast<double*>(call.scratch());
  *saved = static_cast<double>(call.state<int>() + offset + (flag ? 1 : 0) + text[0] +
                               (extra ? extra->numel() : 0));
  for (int64_t at = 0; at < input.size(0); ++at) {
    out.data<double>()[at] = input.data<double>()[at * input.stride(0)] * factor + *saved;
  }
}

size_t mix_scratch(const Context&, MutableTensor, Tensor, double, int64_t, bool, const char*,
                   Optional<Tensor>) {
  return sizeof(double);
}

}  // namespace

ARCHLOAD_PLUGIN(released, "1.0")
ARCHLOAD_INIT(make_state)
ARCHLOAD_OP(mix, "out, input, factor=2, offset=0, flag=False, text='A', extra=None")
ARCHLOAD_SCRATCH(mix, mix_scratch)
ARCHLOAD_EXAMPLE(mix, "out=f64[4], input=f64[4]", 0)
