/* What `archload split` writes for the filler to read: packs, and a note in each split library.
 * The filler and the command share this reader, so it is C. Numbers are little-endian. */
#ifndef ARCHLOAD_HOST_FILLER_FORMATS_H_
#define ARCHLOAD_HOST_FILLER_FORMATS_H_

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define ARCHLOAD_PACK_MAGIC "ARCHPACK"
#define ARCHLOAD_NOTE_OWNER "archload"
/* In the filler's file, this gives way to the stamp of the library that it is to fill. */
#define ARCHLOAD_BLANK_STAMP "<the stamp of its own library>.."

enum {
  kSplitVersion = 1,
  kMostPacks = 32,
  kCapabilities = 160, /* 0.0 to 15.9. Later ones count as the last */
  kIdSize = 32,
  kPackNameSize = 32,
  kChecksumBlock = 32,
  kContainerHeaderSize = 16,
  kLeastEntrySize = 48,
};

/* The offsets of the containers follow, and then the containers, which are NVIDIA's. */
typedef struct {
  char magic[8];
  uint32_t version;
  uint32_t container_count;
  char build[kIdSize]; /* the first hex digits of the original library's SHA-256 */
  char name[kPackNameSize];
  uint64_t size;
  uint64_t checksum; /* of all that follows the header */
} PackHeader;

/* The addresses of the pointers to fill follow, one for each container. A set of packs has a bit
 * for each of `packs`. */
typedef struct {
  uint32_t owner_size;
  uint32_t content_size;
  uint32_t version;
  char owner[12];
  char stamp[kIdSize];
  char build[kIdSize];
  char distribution[256];
  char release[128];
  char file[256]; /* that its packs are named after: its own, or that of a copy beside it */
  char packs[kMostPacks][kPackNameSize];
  uint32_t container_count;
  uint32_t all_packs;              /* that this library has */
  uint32_t needed[kCapabilities];  /* by this library, on a GPU */
  uint32_t install[kCapabilities]; /* needed by any library of the distribution */
} SplitNote;

static inline uint64_t word_at(const char* bytes) {
  uint64_t word = 0;
  memcpy(&word, bytes, sizeof word);
  return word;
}

/* Fletcher's sums in four lanes, which keep up with memory. They find accidents, not forgeries. */
typedef struct {
  uint64_t sums[4];
  uint64_t weighted[4];
} Checksum;

/* `size` is a multiple of kChecksumBlock. */
static inline void add_to_checksum(Checksum* checksum, const char* bytes, uint64_t size) {
  Checksum local = *checksum;
  for (uint64_t at = 0; at < size; at += kChecksumBlock) {
    /* The processor reads ahead only within a page. */
    if (size - at > 4096) __builtin_prefetch(bytes + at + 4096);
    for (int lane = 0; lane < 4; ++lane) {
      local.sums[lane] += word_at(bytes + at + lane * 8);
      local.weighted[lane] += local.sums[lane];
    }
  }
  *checksum = local;
}

static inline uint64_t mixed(uint64_t value) {
  value *= 0x9E3779B97F4A7C15;
  return value ^ value >> 32;
}

static inline uint64_t checksum_value(const Checksum* checksum) {
  uint64_t value = 0;
  for (int lane = 0; lane < 4; ++lane) {
    value = mixed(mixed(value ^ checksum->sums[lane]) ^ checksum->weighted[lane]);
  }
  return value;
}

/* Each of these gives what is wrong, following the pack's name, or a null pointer.
 * NOLINTBEGIN(modernize-use-nullptr) */

static inline const char* pack_header_problem(const PackHeader* header, uint64_t file_size,
                                              const SplitNote* note, int pack) {
  if (memcmp(header->magic, ARCHLOAD_PACK_MAGIC, sizeof header->magic) != 0) return "is not a pack";
  if (header->version != kSplitVersion) return "has another version of the format";
  if (memcmp(header->build, note->build, kIdSize) != 0) return "is from another build";
  if (memcmp(header->name, note->packs[pack], kPackNameSize) != 0) return "is for another GPU";
  if (file_size < header->size) return "is cut short";
  if (file_size != header->size || file_size % kChecksumBlock != 0 ||
      header->container_count != note->container_count ||
      file_size < sizeof *header + (uint64_t)header->container_count * 8) {
    return "is damaged: its sizes disagree";
  }
  return NULL;
}

static inline const char* pack_checksum_problem(const PackHeader* header, const Checksum* found) {
  return checksum_value(found) == header->checksum ? NULL : "is damaged: its checksum is wrong";
}

static inline const char* container_in(const char* pack, uint32_t index) {
  return pack + word_at(pack + sizeof(PackHeader) + (uint64_t)index * 8);
}

static inline uint64_t entries_size(const char* container) { return word_at(container + 8); }

static inline uint64_t entry_size(const char* entry) {
  return (word_at(entry) >> 32) + word_at(entry + 8);
}

static inline int is_sound_container(const char* pack, uint64_t size, uint64_t at) {
  const uint64_t container_start = 0x00100001BA55ED50;
  if (at % 8 != 0 || at > size || size - at < kContainerHeaderSize ||
      word_at(pack + at) != container_start) {
    return 0;
  }
  uint64_t left = entries_size(pack + at);
  at += kContainerHeaderSize;
  if (left > size - at) return 0;
  while (left >= kLeastEntrySize && word_at(pack + at + 8) <= left) {
    const uint64_t entry = entry_size(pack + at);
    if (entry < kLeastEntrySize || entry > left) return 0;
    at += entry;
    left -= entry;
  }
  return left == 0;
}

/* Of a whole pack in memory. Once it passes, its containers and their entries can be walked. */
static inline const char* pack_problem(const char* pack, uint64_t size, const SplitNote* note,
                                       int index) {
  PackHeader header;
  if (size < sizeof header) return "is cut short";
  memcpy(&header, pack, sizeof header);
  const char* problem = pack_header_problem(&header, size, note, index);
  if (problem != NULL) return problem;
  Checksum checksum = {{0}, {0}};
  add_to_checksum(&checksum, pack + sizeof header, size - sizeof header);
  problem = pack_checksum_problem(&header, &checksum);
  if (problem != NULL) return problem;
  uint64_t reached = sizeof header + (uint64_t)header.container_count * 8;
  for (uint32_t each = 0; each < header.container_count; ++each) {
    const uint64_t at = word_at(pack + sizeof header + (uint64_t)each * 8);
    if (at < reached || !is_sound_container(pack, size, at)) {
      return "is damaged: a container makes no sense";
    }
    reached = at + kContainerHeaderSize + entries_size(pack + at);
  }
  return NULL;
}

/* NOLINTEND(modernize-use-nullptr) */

#endif /* ARCHLOAD_HOST_FILLER_FORMATS_H_ */
