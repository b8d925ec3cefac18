/* Ops that return things, as an author in C declares them. Their inputs are float32 vectors. */
#include <archload/plugin.h>

ARCHLOAD_DECLARE_MANIFEST(manifest, "in_c", "1");

ARCHLOAD_DECLARE_OP(square_record, "square(Tensor x, Tensor! out)");
ARCHLOAD_DECLARE_RETURNS(square_returns, "square", "out = like(x)");
ARCHLOAD_DECLARE_BACKWARD(square_gradient, "square", "square_backward");
ARCHLOAD_DECLARE_DOC(square_doc, "square", "Each element times itself.");

ARCHLOAD_DECLARE_OP(backward_record, "square_backward(Tensor grad_out, Tensor x, Tensor! grad_x)");
ARCHLOAD_DECLARE_RETURNS(backward_returns, "square_backward", "grad_x = like(x)");

ARCHLOAD_DECLARE_OP(above_record,
                    "above(Tensor x, float limit=0, *, Tensor! places, Tensor! total) -> int");
ARCHLOAD_DECLARE_RETURNS(above_returns, "above", "places = i64[?], total = f64[]");

/* The tests plant a fault in one variant, for `archload verify` to find. */
#ifndef PLACE_ERROR
#define PLACE_ERROR 0
#endif

static int64_t length(const archload_frame* frame, int arg) {
  return frame->args[arg].as.tensor->shape[0];
}

static float* item(const archload_frame* frame, int arg, int64_t index) {
  const archload_tensor* tensor = frame->args[arg].as.tensor;
  return (float*)tensor->data + index * tensor->strides[0];
}

static archload_status square(const archload_frame* frame) {
  for (int64_t at = 0; at < length(frame, 0); ++at) {
    *item(frame, 1, at) = *item(frame, 0, at) * *item(frame, 0, at);
  }
  return ARCHLOAD_OK;
}

static archload_status square_backward(const archload_frame* frame) {
  for (int64_t at = 0; at < length(frame, 1); ++at) {
    *item(frame, 2, at) = 2 * *item(frame, 0, at) * *item(frame, 1, at);
  }
  return ARCHLOAD_OK;
}

/* Where the elements above the limit are, their sum, and how many others there are. */
static archload_status above(const archload_frame* frame) {
  const double limit = frame->args[1].as.real;
  int64_t count = 0;
  for (int64_t at = 0; at < length(frame, 0); ++at) count += *item(frame, 0, at) > limit;

  const archload_tensor* places = NULL;
  const archload_status status = frame->allocate_output(frame, 2, &count, 1, &places);
  if (status != ARCHLOAD_OK) return status;
  int64_t* next = places->data;
  double* total = frame->args[3].as.tensor->data;
  *total = 0;
  for (int64_t at = 0; at < length(frame, 0); ++at) {
    if (*item(frame, 0, at) <= limit) continue;
    *next = at + PLACE_ERROR;
    next += places->strides[0];
    *total += *item(frame, 0, at);
  }
  frame->result->as.integer = length(frame, 0) - count;
  return ARCHLOAD_OK;
}

static const archload_example example = {.size = sizeof example, .args = "x=f32[100]"};

static const archload_op_def definitions[] = {
    {.size = sizeof *definitions, .record = square_record, .call = square, .examples = &example},
    {.size = sizeof *definitions, .record = backward_record, .call = square_backward},
    {.size = sizeof *definitions, .record = above_record, .call = above, .examples = &example}};

const archload_plugin_table* archload_plugin_entry(uint32_t host_abi_version) {
  static const archload_op_def* const ops[] = {definitions, definitions + 1, definitions + 2, NULL};
  static const archload_plugin_table table = {
      .size = sizeof table, .abi_version = ARCHLOAD_ABI_VERSION, .manifest = manifest, .ops = ops};
  return host_abi_version >= ARCHLOAD_ABI_VERSION ? &table : NULL;
}
