/* A plugin in plain C, against the bare ABI. It has CPU code only. */
#include <archload/plugin.h>

ARCHLOAD_DECLARE_MANIFEST(manifest, "c_plugin", "1.0");
ARCHLOAD_DECLARE_OP(axpy_record, "axpy(Tensor! y, Tensor x, float a=1.0)");

static int is_float_vector(const archload_tensor* tensor) {
  const archload_dtype dtype = tensor->dtype;
  return tensor->ndim == 1 && dtype.code == ARCHLOAD_DTYPE_FLOAT && dtype.bits == 32 &&
         dtype.lanes == 1;
}

/* y += a * x. The host has checked the arguments against the schema, and filled in the default. */
static archload_status axpy(const archload_frame* frame) {
  const archload_tensor* y = frame->args[0].as.tensor;
  const archload_tensor* x = frame->args[1].as.tensor;
  const float a = (float)frame->args[2].as.real;
  if (!is_float_vector(y) || !is_float_vector(x) || y->shape[0] != x->shape[0]) {
    frame->set_error(frame, "'y' and 'x' must be float32 vectors of one length");
    return ARCHLOAD_INVALID_ARGUMENT;
  }
  float* to = y->data;
  const float* from = x->data;
  for (int64_t at = 0; at < y->shape[0]; ++at) {
    to[at * y->strides[0]] += a * from[at * x->strides[0]];
  }
  return ARCHLOAD_OK;
}

static const archload_example axpy_example = {
    .size = sizeof(archload_example), .args = "y=f32[1000], x=f32[1000], a=2", .tolerance = 1e-6};

static const archload_op_def axpy_def = {.size = sizeof(archload_op_def),
                                         .record = axpy_record,
                                         .call = axpy,
                                         .examples = &axpy_example};

const archload_plugin_table* archload_plugin_entry(uint32_t host_abi_version) {
  static const archload_op_def* const ops[] = {&axpy_def, NULL};
  static const archload_plugin_table table = {.size = sizeof(archload_plugin_table),
                                              .abi_version = ARCHLOAD_ABI_VERSION,
                                              .manifest = manifest,
                                              .ops = ops};
  return host_abi_version >= ARCHLOAD_ABI_VERSION ? &table : NULL;
}
