/* A libnvidia-ml.so.1 with made-up GPUs. Like the real one, it ignores CUDA_VISIBLE_DEVICES. */
#include "stand_in_gpus.h"

static Gpu gpus[kMostGpus];
static int gpu_count;

int nvmlInit_v2(void) {
  gpu_count = parse_gpus(setting("STAND_IN_NVML_GPUS", setting("STAND_IN_GPUS", "")), gpus);
  return 0;
}

int nvmlShutdown(void) { return 0; }

int nvmlSystemGetDriverVersion(char* version, unsigned size) {
  snprintf(version, size, "580.65.06");
  return 0;
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = (unsigned)gpu_count;
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** device) {
  *device = &gpus[index];
  return 0;
}

int nvmlDeviceGetName(void* device, char* name, unsigned size) {
  name_gpu(device, name, size);
  return 0;
}

int nvmlDeviceGetCudaComputeCapability(void* device, int* major, int* minor) {
  *major = ((Gpu*)device)->major;
  *minor = ((Gpu*)device)->minor;
  return 0;
}

int nvmlDeviceGetMigMode(void* device, unsigned* current, unsigned* pending) {
  *current = *pending = device == &gpus[0] && getenv("STAND_IN_MIG") != NULL;
  return 0;
}
