/* Calls the op `above` of in_c.c, and prints what it returns. */
#include <archload/archload.h>
#include <stdio.h>

struct Outputs {
  int64_t places[4];
  int64_t place_count;
  double total;
};

static archload_status allocate(void* context, uint32_t index, archload_tensor* tensor) {
  struct Outputs* outputs = context;
  if (index == 0) outputs->place_count = tensor->shape[0];
  tensor->data = index == 0 ? (void*)outputs->places : (void*)&outputs->total;
  return ARCHLOAD_OK;
}

int main(void) {
  float x[] = {3, -1, 0, 4};
  const int64_t length = 4;
  const archload_tensor tensor = {.data = x,
                                  .device = {ARCHLOAD_DEVICE_CPU, 0},
                                  .ndim = 1,
                                  .dtype = {ARCHLOAD_DTYPE_FLOAT, 32, 1},
                                  .shape = &length};
  const archload_value arg = {.tag = ARCHLOAD_VALUE_TENSOR, .as.tensor = &tensor};
  struct Outputs outputs = {.place_count = 0};
  const archload_allocator allocator = {sizeof allocator, allocate, &outputs};
  archload_value others;

  archload_plugin* plugin = NULL;
  const archload_op* above = NULL;
  if (archload_open("in_c", NULL, &plugin) != ARCHLOAD_OK ||
      archload_get_op(plugin, "above", &above) != ARCHLOAD_OK ||
      archload_call_returning(above, &arg, 1, NULL, &allocator, &others) != ARCHLOAD_OK) {
    puts(archload_last_error());
    return 1;
  }
  for (int64_t at = 0; at < outputs.place_count; ++at) printf("%d ", (int)outputs.places[at]);
  printf("total %g, %d others\n", outputs.total, (int)others.as.integer);
  archload_close(plugin);
  return others.tag == ARCHLOAD_VALUE_INT ? 0 : 1;
}
