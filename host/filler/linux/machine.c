#include "machine.h"

#include <dlfcn.h>
#include <unistd.h>

/* A unique symbol has one copy in a process, even among libraries that do not see each other. */
extern Machine archload_filler_machine_1 __attribute__((visibility("default")));
__asm__(
    ".pushsection .bss\n"
    ".globl archload_filler_machine_1\n"
    ".type archload_filler_machine_1, %gnu_unique_object\n"
    ".size archload_filler_machine_1, 1024\n"
    ".balign 8\n"
    "archload_filler_machine_1: .zero 1024\n"
    ".popsection");
_Static_assert(sizeof(Machine) <= 1024, "the symbol has room for it");

/* Returns whether it knows them all. */
static int list_gpus(void* nvml, Machine* machine) {
  enum { kDriverNotLoaded = 9 };
  int (*start)(void) = (int (*)(void))dlsym(nvml, "nvmlInit_v2");
  int (*stop)(void) = (int (*)(void))dlsym(nvml, "nvmlShutdown");
  int (*get_count)(unsigned*) = (int (*)(unsigned*))dlsym(nvml, "nvmlDeviceGetCount_v2");
  int (*get_device)(unsigned, void**) =
      (int (*)(unsigned, void**))dlsym(nvml, "nvmlDeviceGetHandleByIndex_v2");
  int (*get_capability)(void*, int*, int*) =
      (int (*)(void*, int*, int*))dlsym(nvml, "nvmlDeviceGetCudaComputeCapability");
  if (!start || !stop || !get_count || !get_device || !get_capability) return 0;
  const int status = start();
  if (status != 0) return status == kDriverNotLoaded;

  unsigned count = 0;
  int known = get_count(&count) == 0;
  for (unsigned index = 0; known && index < count; ++index) {
    void* device = NULL;
    int major = 0;
    int minor = 0;
    known = get_device(index, &device) == 0 && get_capability(device, &major, &minor) == 0 &&
            major > 0 && minor >= 0 && minor <= 9;
    if (!known) break;
    machine->has_gpu[major < kCapabilities / 10 ? major * 10 + minor : kCapabilities - 1] = 1;
  }
  stop();
  return known;
}

static int has_driver(void) {
  return access("/dev/nvidiactl", F_OK) == 0 || dlopen("libcuda.so.1", RTLD_LAZY) != NULL;
}

Machine* this_machine(void) {
  Machine* machine = &archload_filler_machine_1;
  if (machine->asked) return machine;
  machine->asked = 1;
  void* nvml = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
  if (nvml == NULL || !list_gpus(nvml, machine)) machine->has_unknown_gpus = has_driver();
  if (nvml != NULL) dlclose(nvml); /* which gives its memory back */
  dlerror();                       /* the program must not find our errors there */
  return machine;
}
