/* A libcuda.so.1 or nvcuda.dll with made-up GPUs. Like the real one, it fails in a child forked
 * after cuInit. */
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#include "stand_in_gpus.h"

enum { kInvalidValue = 1, kNotInitialised = 3, kNoDevice = 100, kInvalidDevice = 101 };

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
  enum { kMultiprocessors = 16, kCapabilityMajor = 75, kMostSharedBytes = 97 };
  *value = attribute == kCapabilityMajor ? visible[device].major : visible[device].minor;
  if (attribute == kMultiprocessors) *value = 132;
  if (attribute == kMostSharedBytes) *value = 227 * 1024;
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

int cuCtxGetCurrent(const Gpu** context) {
  *context = current_gpu;
  return 0;
}

int cuCtxGetDevice(int* device) {
  *device = (int)(current_gpu - visible);
  return 0;
}

static _Thread_local const Gpu* gpu_before_push;

int cuCtxPushCurrent_v2(void* context) {
  gpu_before_push = current_gpu;
  return cuCtxSetCurrent(context);
}

int cuCtxPopCurrent_v2(const Gpu** context) {
  *context = current_gpu;
  current_gpu = gpu_before_push;
  return 0;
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
  (void)shared_bytes, (void)stream, (void)extra;
  if (grid_x * grid_y * grid_z * block_x * block_y * block_z == 0) return kInvalidValue;
  int32_t* out = *(int32_t**)parameters[0];
  out[0] = function->kind;
  out[1] = (int32_t)function->arch;
  return 0;
}

int cuGetErrorName(int error, const char** name) {
  *name = error == kInvalidValue ? "CUDA_ERROR_INVALID_VALUE" : "CUDA_ERROR";
  return 0;
}

int cuMemsetD8Async(void* start, unsigned char value, size_t bytes, void* stream) {
  (void)stream;
  memset(start, value, bytes);
  return 0;
}

/* A library is its fatbin. A kernel belongs to no GPU, so each use finds the current one's image.
 */
typedef struct {
  const char* fatbin;
  const char* name;
  int attributes[kMostGpus][16];
} Kernel;

int cuLibraryLoadData(const void** library, const void* fatbin) {
  *library = fatbin;
  return 0;
}

static int find_image(const Image** image, const Kernel* kernel) {
  const int error = cuModuleLoadData(image, kernel->fatbin);
  return error != 0 ? error : cuModuleGetFunction(image, *image, kernel->name);
}

int cuLibraryGetKernel(Kernel** kernel, const char* library, const char* name) {
  *kernel = calloc(1, sizeof **kernel);
  (*kernel)->fatbin = library;
  (*kernel)->name = name;
  const Image* image = NULL;
  return find_image(&image, *kernel);
}

int cuKernelGetAttribute(int* value, int attribute, const Kernel* kernel, int device) {
  *value = kernel->attributes[device][attribute];
  return 0;
}

int cuKernelSetAttribute(int attribute, int value, Kernel* kernel, int device) {
  kernel->attributes[device][attribute] = value;
  return 0;
}

int cuKernelSetCacheConfig(void) { return 0; }

/* From the records of a cubin that holds one kernel. */
int cuKernelGetParamInfo(const Kernel* kernel, size_t index, size_t* offset, size_t* size) {
  struct {
    uint32_t tag, zero;
    uint16_t index, offset;
    uint32_t flags;
  } record;
  const Image* image = NULL;
  const int error = find_image(&image, kernel);
  for (size_t at = 0; error == 0 && at + sizeof record <= image->payload_size; at += 4) {
    memcpy(&record, (const char*)image + image->header_size + at, sizeof record);
    if ((record.tag != 0x0c1704 && record.tag != 0x0c4504) || record.index != index) continue;
    *offset = record.offset;
    *size = record.tag == 0x0c1704 ? record.flags >> 18 : record.flags & 0xffff;
    return 0;
  }
  return error != 0 ? error : kInvalidValue;
}

/* The map holds the address, a word that is left alone, the type, the swizzle, and for each axis
 * its size, its block's size and, but for the first, its stride. */
int cuTensorMapEncodeTiled(uint64_t* map, int type, unsigned rank, uint64_t start,
                           const uint64_t* sizes, const uint64_t* strides, const unsigned* block,
                           const unsigned* steps, int interleave, int swizzle) {
  (void)steps, (void)interleave;
  if ((uintptr_t)map % 64 != 0 || start % 16 != 0 || rank > 4) return kInvalidValue;
  const uint64_t head[16] = {start, 0, (uint64_t)type, (uint64_t)swizzle};
  memcpy(map, head, sizeof head);
  for (unsigned axis = 0; axis < rank; ++axis) {
    map[4 + 3 * axis] = sizes[axis];
    map[5 + 3 * axis] = block[axis];
    map[6 + 3 * axis] = axis == 0 ? 0 : strides[axis - 1];
  }
  return 0;
}

typedef struct {
  unsigned grid[3], block[3], shared_bytes;
  void* stream;
  const struct {
    int id;
    _Alignas(8) unsigned values[16];
  }* attributes;
  unsigned attribute_count;
} LaunchConfig;

static void print_bytes(FILE* log, const void* bytes, size_t count) {
  fputc('"', log);
  for (size_t at = 0; at < count; ++at) fprintf(log, "%02x", ((const unsigned char*)bytes)[at]);
  fputc('"', log);
}

/* It runs nothing, but adds a line of JSON to the file STAND_IN_LAUNCHES. */
int cuLaunchKernelEx(const LaunchConfig* config, const Kernel* kernel, void** parameters) {
  enum { kMostDynamicBytes = 8 };
  const int device = (int)(current_gpu - visible);
  const unsigned allowed = (unsigned)kernel->attributes[device][kMostDynamicBytes];
  if (config->shared_bytes > (allowed != 0 ? allowed : 48 * 1024)) return kInvalidValue;
  const Image* image = NULL;
  const int error = find_image(&image, kernel);
  FILE* log = error == 0 ? fopen(setting("STAND_IN_LAUNCHES", ""), "a") : NULL;
  if (log == NULL) return error;
  fprintf(log,
          "{\"kernel\": \"%s\", \"device\": %d, \"stream\": %llu, \"arch\": %u, \"grid\": [%u, %u, "
          "%u], \"block\": [%u, %u, %u], \"shared\": %u, \"attributes\": {",
          kernel->name, device, (unsigned long long)(uintptr_t)config->stream, image->arch,
          config->grid[0], config->grid[1], config->grid[2], config->block[0], config->block[1],
          config->block[2], config->shared_bytes);
  for (unsigned at = 0; at < config->attribute_count; ++at) {
    fprintf(log, "%s\"%d\": %u", at == 0 ? "" : ", ", config->attributes[at].id,
            config->attributes[at].values[0]);
  }
  fputs("}, \"arguments\": [", log);
  for (size_t at = 0, offset = 0, size = 0; cuKernelGetParamInfo(kernel, at, &offset, &size) == 0;
       ++at) {
    if (at != 0) fputs(", ", log);
    print_bytes(log, parameters[at], size);
  }
  fputs("], \"image\": ", log);
  print_bytes(log, (const char*)image + image->header_size, image->payload_size);
  fputs("}\n", log);
  return fclose(log);
}
