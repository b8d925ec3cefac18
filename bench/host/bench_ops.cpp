// An op with rmsnorm's arguments that does nothing, so that only the call is left to measure.
#include <archload/plugin.hpp>

namespace {

void nothing(const archload::Context&, archload::MutableTensor, archload::Tensor, archload::Tensor,
             double, archload::Optional<bool>) {}

ARCHLOAD_OP(nothing, "out, input, weight, eps=1e-6, enable_pdl=None")

}  // namespace

ARCHLOAD_PLUGIN(bench_ops, "1.0")
