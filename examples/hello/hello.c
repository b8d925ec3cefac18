#include <archload/archload.h>
#include <stdio.h>

static archload_tensor on_cpu(float* data, int32_t ndim, const int64_t* shape) {
  return (archload_tensor){.data = data,
                           .device = {ARCHLOAD_DEVICE_CPU, 0},
                           .ndim = ndim,
                           .dtype = {ARCHLOAD_DTYPE_FLOAT, 32, 1},
                           .shape = shape};
}

int main(void) {
  float x[] = {2, -2, 2, -2};
  float weight[] = {1, 2, 3, 4};
  float out[4];
  const int64_t shape[] = {1, 4};
  const archload_tensor tensors[] = {on_cpu(out, 2, shape), on_cpu(x, 2, shape),
                                     on_cpu(weight, 1, shape + 1)};
  const archload_value args[] = {{.tag = ARCHLOAD_VALUE_TENSOR, .as.tensor = &tensors[0]},
                                 {.tag = ARCHLOAD_VALUE_TENSOR, .as.tensor = &tensors[1]},
                                 {.tag = ARCHLOAD_VALUE_TENSOR, .as.tensor = &tensors[2]},
                                 {.tag = ARCHLOAD_VALUE_FLOAT, .as.real = 1e-9}};

  archload_plugin* ops = NULL;
  const archload_op* rmsnorm = NULL;
  archload_status status = archload_open("common_ops", NULL, &ops);
  if (status == ARCHLOAD_OK) status = archload_get_op(ops, "rmsnorm", &rmsnorm);
  if (status == ARCHLOAD_OK) status = archload_call(rmsnorm, args, 4, NULL);
  archload_close(ops);
  if (status != ARCHLOAD_OK) {
    fprintf(stderr, "%s\n", archload_last_error());
    return 1;
  }
  printf("%g %g %g %g\n", out[0], out[1], out[2], out[3]);
  return 0;
}
