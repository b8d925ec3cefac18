/* What the stand-ins for the driver and NVML read from the environment:
 *   STAND_IN_GPUS        capabilities in CUDA's order, "9.0,12.0". GPU N has the UUID "GPU-N"
 *   STAND_IN_NVML_GPUS   the same in NVML's order, if that differs
 *   STAND_IN_CUDA        cuDriverGetVersion's answer; 13000 by default
 *   STAND_IN_INIT_ERROR  cuInit's answer
 *   STAND_IN_MIG         set: GPU 0 is split, and "MIG-0" names the part that CUDA sees
 *   STAND_IN_LAUNCHES    the file that launches by name are described in */
#ifndef ARCHLOAD_TESTS_STAND_IN_GPUS_H_
#define ARCHLOAD_TESTS_STAND_IN_GPUS_H_

#include <stdio.h>
#include <stdlib.h>

enum { kMostGpus = 16 };

typedef struct {
  int major;
  int minor;
} Gpu;

static inline const char* setting(const char* name, const char* if_unset) {
  const char* value = getenv(name);
  return value != NULL ? value : if_unset;
}

static inline int number_setting(const char* name, const char* if_unset) {
  return (int)strtol(setting(name, if_unset), NULL, 10);
}

static inline int parse_gpus(const char* text, Gpu* gpus) {
  int count = 0;
  for (char* end = NULL; *text != '\0' && count < kMostGpus; ++count) {
    gpus[count].major = (int)strtol(text, &end, 10);
    gpus[count].minor = (int)strtol(end + 1, &end, 10);
    text = *end == ',' ? end + 1 : end;
  }
  return count;
}

static inline void name_gpu(const Gpu* gpu, char* name, size_t size) {
  snprintf(name, size, "Stand-in %d.%d", gpu->major, gpu->minor);
}

#endif /* ARCHLOAD_TESTS_STAND_IN_GPUS_H_ */
