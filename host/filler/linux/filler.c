/* The library that each split library depends on. It runs before that one's initialisers, and
 * points its wrappers at the containers in this machine's packs. It never ends the process. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "machine.h"

static const volatile char kStamp[kIdSize + 1] = ARCHLOAD_BLANK_STAMP;
/* The driver says "no kernel image" of it. */
static const uint64_t kEmptyContainer[] = {0x00100001BA55ED50, 0};

typedef struct {
  uintptr_t base;
  const SplitNote* note;
} Library;

typedef struct {
  const char* bytes;
  uint64_t size;
} Pack;

typedef struct {
  int count;
  Pack sound[kMostPacks];
  uint32_t absent;
  int is_lacking; /* one is absent, or was refused */
} Packs;

typedef struct {
  char text[PATH_MAX + 2048];
  size_t size;
} Message;

__attribute__((format(printf, 2, 3))) static void add(Message* message, const char* format, ...) {
  va_list values;
  va_start(values, format);
  vsnprintf(message->text + message->size, sizeof message->text - message->size, format, values);
  va_end(values);
  message->size = strlen(message->text);
}

/* Ends it with the command that installs those packs. Libraries that say the same say it once. */
static void say(Message* message, const char* options, const SplitNote* note, uint32_t packs) {
  add(message, " Run: pip install%s", options);
  for (int pack = 0; pack < kMostPacks; ++pack) {
    if ((packs >> pack & 1) == 0) continue;
    add(message, " '%s-%s==%s'", note->distribution, note->packs[pack], note->release);
  }
  add(message, "\n");
  uint64_t hash = 0;
  for (size_t at = 0; at < message->size; ++at) hash = hash * 131 + (uint8_t)message->text[at];
  Machine* machine = this_machine();
  for (int index = 0; index < machine->message_count; ++index) {
    if (machine->messages[index] == hash) return;
  }
  if (machine->message_count < kMostMessages) machine->messages[machine->message_count++] = hash;
  fputs(message->text, stderr);
}

static const char** pointer_of(const Library* library, uint32_t index) {
  const uint64_t address = word_at((const char*)(library->note + 1) + (uint64_t)index * 8);
  return (const char**)(library->base + address); /* NOLINT(performance-no-int-to-ptr) */
}

/* Finds a library with our stamp whose wrappers still point into itself. */
static int find_unfilled(struct dl_phdr_info* info, size_t size, void* found) {
  (void)size;
  for (int index = 0; index < info->dlpi_phnum; ++index) {
    const ElfW(Phdr)* segment = &info->dlpi_phdr[index];
    if (segment->p_type != PT_NOTE) continue;
    /* strip may join it to other notes. */
    for (uint64_t at = 0; at + sizeof(SplitNote) <= segment->p_memsz; at += 4) {
      const uintptr_t address = info->dlpi_addr + segment->p_vaddr + at;
      const Library library = {info->dlpi_addr,
                               (const SplitNote*)address}; /* NOLINT(performance-no-int-to-ptr) */
      int same = 0;
      while (same < kIdSize && library.note->stamp[same] == kStamp[same]) ++same;
      if (same != kIdSize) continue;
      const uintptr_t target = (uintptr_t)*pointer_of(&library, 0);
      if (target < library.base || target > address) break;
      *(Library*)found = library;
      return 1;
    }
  }
  return 0;
}

/* Returns 0 only if there is no such file. One that is refused leaves `pack` empty. */
static int open_pack(const SplitNote* note, int index, Pack* pack) {
  Dl_info self;
  if (dladdr(kEmptyContainer, &self) == 0 || strrchr(self.dli_fname, '/') == NULL) return 0;
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%.*s/%s.%s", (int)(strrchr(self.dli_fname, '/') - self.dli_fname),
           self.dli_fname, note->file, note->packs[index]);
  const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0 && errno == ENOENT) return 0;
  const off_t size = file < 0 ? -1 : lseek(file, 0, SEEK_END);
  void* bytes = size <= 0 ? MAP_FAILED : mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, file, 0);
  const int error = errno;
  if (file >= 0) close(file);

  Message message = {"", 0};
  add(&message, "%s: %s ", note->distribution, path);
  if (bytes == MAP_FAILED) {
    add(&message, "cannot be read: %s.", size == 0 ? "it is empty" : strerror(error));
  } else {
    const char* problem = pack_problem(bytes, (uint64_t)size, note, index);
    if (problem == NULL) {
      *pack = (Pack){bytes, (uint64_t)size};
      return 1;
    }
    munmap(bytes, (size_t)size);
    add(&message, "%s.", problem);
  }
  say(&message, " --force-reinstall", note, 1U << index);
  return 1;
}

static void open_packs(const SplitNote* note, uint32_t wanted, Packs* packs) {
  for (int index = 0; index < kMostPacks; ++index) {
    if ((wanted >> index & 1) == 0) continue;
    Pack pack = {NULL, 0};
    if (!open_pack(note, index, &pack)) packs->absent |= 1U << index;
    if (pack.bytes == NULL) {
      packs->is_lacking = 1;
    } else {
      packs->sound[packs->count++] = pack;
    }
  }
}

static int holds_entry(const char* entries, uint64_t size, const char* entry) {
  for (uint64_t at = 0; at < size; at += entry_size(entries + at)) {
    if (entry_size(entries + at) == entry_size(entry) &&
        memcmp(entries + at, entry, entry_size(entry)) == 0) {
      return 1;
    }
  }
  return 0;
}

/* The container with the entries of all the packs. It is copied to `room` only if it must be. */
static const char* gather(const Pack* packs, int count, uint32_t index, char** room) {
  const char* result = (const char*)kEmptyContainer;
  char* copy = NULL;
  for (int pack = 0; pack < count; ++pack) {
    const char* container = container_in(packs[pack].bytes, index);
    if (entries_size(result) == 0) {
      result = container;
      continue;
    }
    const char* entries = container + kContainerHeaderSize;
    for (uint64_t at = 0; at < entries_size(container); at += entry_size(entries + at)) {
      uint64_t size = entries_size(result);
      if (holds_entry(result + kContainerHeaderSize, size, entries + at)) continue;
      if (copy == NULL) result = copy = memcpy(*room, result, kContainerHeaderSize + size);
      memcpy(copy + kContainerHeaderSize + size, entries + at, entry_size(entries + at));
      size += entry_size(entries + at);
      memcpy(copy + 8, &size, sizeof size);
    }
  }
  if (copy != NULL) *room += (kContainerHeaderSize + entries_size(copy) + 7) / 8 * 8;
  return result;
}

static void point_at(const Library* library, const Pack* packs, int count) {
  uint64_t total = 0;
  for (int pack = 0; pack < count; ++pack) total += packs[pack].size;
  char* room = NULL;
  if (count > 1) {
    room = mmap(NULL, total, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  }
  if (room == MAP_FAILED) {
    fprintf(stderr, "%s: there is no memory for its GPU code.\n", library->note->distribution);
    count = 0;
  }
  for (uint32_t index = 0; index < library->note->container_count; ++index) {
    *pointer_of(library, index) = gather(packs, count, index, &room);
  }
  /* The checksums read all of them, and most is never needed again. */
  for (int pack = 0; pack < count; ++pack) {
    madvise((void*)packs[pack].bytes, packs[pack].size, MADV_DONTNEED);
  }
}

static void fill(const Library* library) {
  const SplitNote* note = library->note;
  const Machine* machine = this_machine();
  uint32_t wanted = 0;
  for (int gpu = 0; gpu < kCapabilities; ++gpu) {
    if (machine->has_gpu[gpu]) wanted |= note->needed[gpu];
  }
  /* PTX that a GPU would not pick by itself may lie in any pack. */
  const char* forced = getenv("CUDA_FORCE_PTX_JIT");
  if (machine->has_unknown_gpus || (wanted != 0 && forced != NULL && forced[0] == '1')) {
    wanted = note->all_packs;
  }

  Packs packs = {0};
  open_packs(note, wanted, &packs);
  /* The code for another GPU may run here too, if not as well. */
  if (packs.is_lacking) open_packs(note, note->all_packs & ~wanted, &packs);
  point_at(library, packs.sound, packs.count);

  const uint32_t absent = packs.absent;
  for (int gpu = 0; gpu < kCapabilities; ++gpu) {
    if (!machine->has_gpu[gpu] || (note->needed[gpu] & absent) == 0) continue;
    Message message = {"", 0};
    add(&message, "%s: its code for this machine's sm%d GPU is not installed.", note->distribution,
        gpu);
    say(&message, "", note, note->install[gpu]);
  }
  if (machine->has_unknown_gpus && absent == note->all_packs) {
    uint32_t every = 0;
    for (int gpu = 0; gpu < kCapabilities; ++gpu) every |= note->install[gpu];
    Message message = {"", 0};
    add(&message, "%s: none of its GPU code is installed, and NVML cannot say which is needed.",
        note->distribution);
    say(&message, "", note, every);
  }
}

__attribute__((constructor)) static void start(void) {
  Library library;
  while (dl_iterate_phdr(find_unfilled, &library) != 0) fill(&library);
}
