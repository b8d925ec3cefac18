/* What differs between compilers and between ELF and PE. */
#ifndef ARCHLOAD_DETAIL_PLATFORM_H_
#define ARCHLOAD_DETAIL_PLATFORM_H_

#ifdef _WIN32
#define ARCHLOAD_EXPORT_ __declspec(dllexport)
#define ARCHLOAD_IMPORT_ __declspec(dllimport)
#define ARCHLOAD_HIDDEN_
#define ARCHLOAD_MANIFEST_SECTION ".archld" /* a name has 8 bytes */
#else
#define ARCHLOAD_EXPORT_ __attribute__((visibility("default")))
#define ARCHLOAD_IMPORT_ ARCHLOAD_EXPORT_
#define ARCHLOAD_HIDDEN_ __attribute__((visibility("hidden")))
#define ARCHLOAD_MANIFEST_SECTION ".archload.manifest"
#endif

#if defined(__GNUC__) || defined(__clang__)
#define ARCHLOAD_IN_MANIFEST __attribute__((used, section(ARCHLOAD_MANIFEST_SECTION)))
/* Without its header, whose other names, such as `index`, a plugin may want for its own. */
#define ARCHLOAD_LIBC_(function) __builtin_##function
#else
#ifdef __cplusplus
#include <math.h>
#include <string.h>
#endif
#pragma section(".archld", read)
#define ARCHLOAD_IN_MANIFEST __declspec(allocate(".archld"))
#define ARCHLOAD_LIBC_(function) function
#endif

/* For use after <stdio.h>. */
#if defined(__MINGW32__)
#define ARCHLOAD_PRINTF_(text, values) __attribute__((format(__MINGW_PRINTF_FORMAT, text, values)))
#elif defined(__GNUC__)
#define ARCHLOAD_PRINTF_(text, values) __attribute__((format(printf, text, values)))
#else
#define ARCHLOAD_PRINTF_(text, values)
#endif

#endif /* ARCHLOAD_DETAIL_PLATFORM_H_ */
