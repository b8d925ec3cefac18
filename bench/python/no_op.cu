// An op that does nothing, so that calling it measures the way there and back.
#include <archload/plugin.hpp>

namespace {

void no_op(const archload::Context&, archload::MutableTensor, archload::Tensor, archload::Tensor) {}

ARCHLOAD_OP(no_op, "out, a, b")

}  // namespace

ARCHLOAD_PLUGIN(no_op, "1.0")
