// Ops that do nothing, so that calling them measures the way there and back.
#include <archload/plugin.hpp>

namespace {

void no_op(const archload::Context&, archload::MutableTensor, archload::Tensor, archload::Tensor) {}
void returning_no_op(const archload::Context&, archload::Tensor, archload::MutableTensor) {}

ARCHLOAD_OP(no_op, "out, a, b")
ARCHLOAD_OP(returning_no_op, "a, out")
ARCHLOAD_RETURNS(returning_no_op, "out = like(a)")

}  // namespace

ARCHLOAD_PLUGIN(no_op, "1.0")
