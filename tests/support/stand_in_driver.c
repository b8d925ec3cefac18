/* A libcuda.so.1 with made-up GPUs. Like the real one, it fails in a child forked after cuInit. */
#include <string.h>
#include <unistd.h>

#include "stand_in_gpus.h"

enum { kNotInitialised = 3, kNoDevice = 100, kInvalidDevice = 101, kCapabilityMajor = 75 };

static Gpu visible[kMostGpus];
static int visible_count;
static _Atomic pid_t initialised_in;

/* As in CUDA, the list ends at its first entry that names nothing. */
static void choose_visible(void) {
  Gpu all[kMostGpus];
  const int count = parse_gpus(setting("STAND_IN_GPUS", ""), all);
  const char* entry = getenv("CUDA_VISIBLE_DEVICES");
  visible_count = entry == NULL ? count : 0;
  memcpy(visible, all, sizeof all);
  while (entry != NULL && visible_count < kMostGpus) {
    if (strncmp(entry, "GPU-", 4) == 0 || strncmp(entry, "MIG-", 4) == 0) entry += 4;
    char* end = NULL;
    const long index = strtol(entry, &end, 10);
    if (end == entry || index < 0 || index >= count) break;
    visible[visible_count++] = all[index];
    entry = *end == ',' ? end + 1 : NULL;
  }
  if (getenv("STAND_IN_MIG") != NULL && visible_count > 1) visible_count = 1;
}

int cuDriverGetVersion(int* version) {
  *version = number_setting("STAND_IN_CUDA", "13000");
  return 0;
}

int cuInit(unsigned flags) {
  (void)flags;
  if (initialised_in != 0) return initialised_in == getpid() ? 0 : kNotInitialised;
  const int error = number_setting("STAND_IN_INIT_ERROR", "0");
  if (error != 0) return error;
  choose_visible();
  if (visible_count == 0) return kNoDevice;
  initialised_in = getpid();
  return 0;
}

int cuDeviceGetCount(int* count) {
  if (initialised_in != getpid()) return kNotInitialised;
  *count = visible_count;
  return 0;
}

int cuDeviceGet(int* device, int index) {
  *device = index;
  return index >= 0 && index < visible_count ? 0 : kInvalidDevice;
}

int cuDeviceGetName(char* name, int size, int device) {
  name_gpu(&visible[device], name, (size_t)size);
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  *value = attribute == kCapabilityMajor ? visible[device].major : visible[device].minor;
  return 0;
}

/* Its memory is the host's, so a plugin without kernels can compute on a made-up GPU. */
int cuDevicePrimaryCtxRetain(void** context, int device) {
  *context = &visible[device];
  return 0;
}

int cuCtxSetCurrent(void* context) { return context != NULL ? 0 : kInvalidDevice; }

int cuCtxSynchronize(void) { return 0; }

int cuMemAlloc_v2(void** block, size_t bytes) {
  *block = malloc(bytes);
  return 0;
}

int cuMemFree_v2(void* block) {
  free(block);
  return 0;
}

int cuMemcpyHtoD_v2(void* to, const void* from, size_t bytes) {
  memcpy(to, from, bytes);
  return 0;
}

int cuMemcpyDtoH_v2(void* to, const void* from, size_t bytes) {
  return cuMemcpyHtoD_v2(to, from, bytes);
}
