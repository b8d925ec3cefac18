// With SPECIAL, a variant that has one op and takes only even sizes. Else the whole plugin.
#include <archload/plugin.hpp>

using namespace archload;

namespace {

#ifdef SPECIAL
constexpr int64_t kScratchBytes = 8;
#else
constexpr int64_t kScratchBytes = 64;
#endif

// `by` tells the variants apart.
void triple(const Context& call, Tensor x, MutableTensor out, MutableTensor by) {
  ARCHLOAD_REQUIRE(call.scratch_bytes() >= kScratchBytes, "has too little scratch");
  for (int64_t at = 0; at < x.numel(); ++at) out.dense<float>()[at] = 3 * x.dense<float>()[at];
  *by.data<int32_t>() = kScratchBytes;
}

int64_t scratch(const Context&, Tensor, MutableTensor, MutableTensor) { return kScratchBytes; }

ARCHLOAD_OP(triple, "x, out, by")
ARCHLOAD_RETURNS(triple, "out = like(x), by = i32[]")
ARCHLOAD_SCRATCH(triple, scratch)
ARCHLOAD_EXAMPLE(triple, "x=f32[3]", 0)

#ifdef SPECIAL
const char* why_not(const Context&, Tensor x, MutableTensor, MutableTensor) {
  return x.numel() % 2 == 0 ? nullptr : "the size is odd";
}

ARCHLOAD_DECLINES(triple, why_not)
#else
void triple_backward(const Context&, Tensor grad_out, MutableTensor grad_x) {
  const auto* from = grad_out.dense<float>();
  for (int64_t at = 0; at < grad_out.numel(); ++at) grad_x.dense<float>()[at] = 3 * from[at];
}

ARCHLOAD_OP(triple_backward, "grad_out, grad_x")
ARCHLOAD_RETURNS(triple_backward, "grad_x = like(grad_out)")
ARCHLOAD_BACKWARD(triple, triple_backward)
#endif

}  // namespace

ARCHLOAD_PLUGIN(choice, "1")
