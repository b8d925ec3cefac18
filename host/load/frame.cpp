#include "load/frame.hpp"

#include "load/outputs.hpp"

namespace archload::host {

archload_status Frame::allocate_output(const archload_frame* frame, uint32_t position,
                                       const int64_t* shape, int32_t ndim,
                                       const archload_tensor** tensor) noexcept {
  Outputs* outputs = static_cast<Frame*>(frame->error_context)->outputs;
  *tensor = outputs != nullptr ? outputs->allocate_deferred(position, shape, ndim) : nullptr;
  if (*tensor != nullptr) return ARCHLOAD_OK;
  set_error(frame, "allocated an output that it does not declare");
  return ARCHLOAD_OP_FAILED;
}

}  // namespace archload::host
