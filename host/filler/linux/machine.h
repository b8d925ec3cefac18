/* This machine's GPUs, found without starting CUDA, which a forked child could not use again. */
#ifndef ARCHLOAD_HOST_FILLER_LINUX_MACHINE_H_
#define ARCHLOAD_HOST_FILLER_LINUX_MACHINE_H_

#include <stdint.h>

#include "../formats.h"

enum { kMostMessages = 64 };

/* All the fillers of a process share one. Its symbol's name changes with its layout. */
typedef struct {
  int asked;
  int has_unknown_gpus; /* there is a driver, but NVML cannot say for which */
  char has_gpu[kCapabilities];
  int message_count;
  uint64_t messages[kMostMessages]; /* the hashes of those that were printed */
} Machine;

/* Only for initialisers, which the system loader runs one at a time. */
Machine* this_machine(void);

#endif /* ARCHLOAD_HOST_FILLER_LINUX_MACHINE_H_ */
