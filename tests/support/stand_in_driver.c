/* A libcuda.so.1 or nvcuda.dll with made-up GPUs. Like the real one, it fails in a child forked
 * after cuInit. */
#include <stdint.h>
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

static _Thread_local const Gpu* current_gpu;

int cuCtxSetCurrent(void* context) {
  current_gpu = context;
  return context != NULL ? 0 : kInvalidDevice;
}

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

/* An entry of a fatbin that is not compressed. */
typedef struct {
  uint16_t kind, version;
  uint32_t header_size;
  uint64_t payload_size;
  uint32_t unused[3];
  uint32_t arch;
} Image;

/* A module is the GPU's own SASS in that fatbin, or else PTX that it could compile. */
int cuModuleLoadData(const Image** module, const char* fatbin) {
  enum { kPtx = 1, kHeaderSize = 16, kNoBinaryForGpu = 209 };
  const uint32_t gpu = (uint32_t)(current_gpu->major * 10 + current_gpu->minor);
  uint64_t size = 0;
  memcpy(&size, fatbin + sizeof size, sizeof size);
  *module = NULL;
  for (const char* at = fatbin + kHeaderSize; at < fatbin + kHeaderSize + size;) {
    const Image* image = (const Image*)at;
    if (image->kind == kPtx ? image->arch <= gpu && *module == NULL : image->arch == gpu) {
      *module = image;
    }
    at += image->header_size + image->payload_size;
  }
  return *module != NULL ? 0 : kNoBinaryForGpu;
}

int cuModuleGetFunction(const Image** function, const Image* module, const char* name) {
  enum { kNotFound = 500 };
  const char* payload = (const char*)module + module->header_size;
  *function = module;
  for (size_t at = 0; at + strlen(name) <= module->payload_size; ++at) {
    if (memcmp(payload + at, name, strlen(name)) == 0) return 0;
  }
  return kNotFound;
}

/* It runs nothing, but writes the image's kind and architecture through the first parameter. */
int cuLaunchKernel(const Image* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   void* stream, void** parameters, void** extra) {
  enum { kInvalidValue = 1 };
  (void)shared_bytes, (void)stream, (void)extra;
  if (grid_x * grid_y * grid_z * block_x * block_y * block_z == 0) return kInvalidValue;
  int32_t* out = *(int32_t**)parameters[0];
  out[0] = function->kind;
  out[1] = (int32_t)function->arch;
  return 0;
}
