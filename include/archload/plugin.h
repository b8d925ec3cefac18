/* The plugin ABI. C++ authors use plugin.hpp, which writes all of this for them. */
#ifndef ARCHLOAD_PLUGIN_H_
#define ARCHLOAD_PLUGIN_H_

#include <archload/types.h>

/* Compatibility rules:
 * - A struct that starts with `size` only ever grows at its end. Set it to sizeof the struct, and
 *   read a later field only if the size covers it. Other structs never change. A host refuses an op
 *   or a table that sets a field which it does not know.
 * - New value tags, status codes and manifest keys can appear. Readers skip keys they don't know.
 * - A plugin has the version of its headers, and a host serves every one up to its own. */
#define ARCHLOAD_ABI_VERSION 3

/* Further statuses, which only pass from a plugin to the host. */
enum {
  ARCHLOAD_NO_CPU_CODE = 64, /* an op's status for CPU tensors when it has only kernels */
  ARCHLOAD_DECLINED = 65     /* from `accepts`: the next variant that has the op gets the call */
};

#ifdef __cplusplus
extern "C" {
#endif

/* Everything about one call. Owned by the host, valid until the function returns. */
typedef struct archload_frame {
  uint32_t size;
  uint32_t arg_count;
  const archload_value* args; /* in the schema's order, types checked, defaults filled in */
  archload_device device;
  void* stream;  /* a cudaStream_t; NULL is the default stream */
  void* state;   /* what `init` made for this device */
  void* scratch; /* on `device`, at least as large as the op asked for */
  uint64_t scratch_bytes;
  /* Call before returning a status other than ARCHLOAD_OK. The host copies the message. */
  void (*set_error)(const struct archload_frame* frame, const char* message);
  void* error_context; /* the host's */

  /* Where an op whose schema ends in "-> int", "-> float" or "-> bool" puts `as`. */
  archload_value* result;
  /* Call once for each output that is declared with `?` among its sizes; `position` is its place
   * in `args`, where it is not to be read. On failure, return the status: the error is set. */
  archload_status (*allocate_output)(const struct archload_frame* frame, uint32_t position,
                                     const int64_t* shape, int32_t ndim,
                                     const archload_tensor** tensor);
} archload_frame;

/* Runs an op. Like all of a plugin's functions, it is re-entrant and never throws or exits. */
typedef archload_status (*archload_op_fn)(const archload_frame* frame);
/* Says how much scratch memory the call needs. */
typedef archload_status (*archload_scratch_fn)(const archload_frame* frame, uint64_t* bytes);
/* Makes the state that calls on the frame's device will get. */
typedef archload_status (*archload_init_fn)(const archload_frame* frame, void** state);

/* Inputs on which `archload verify` compares the variants. */
typedef struct archload_example {
  uint32_t size;
  const char* args; /* "out=f32[64,128], ids=i64[64]:0..100, eps=1e-6" */
  double tolerance; /* the largest difference allowed, relative to the largest reference value */
  /* Optional. Gets the arguments as CPU tensors holding random values, and may overwrite any. */
  archload_op_fn generate;
  const struct archload_example* next; /* the op's next example, or NULL */
} archload_example;

/* One op's schema and functions. */
typedef struct archload_op_def {
  uint32_t size;
  const char* record; /* declared with ARCHLOAD_DECLARE_OP */
  archload_op_fn call;
  archload_scratch_fn scratch;      /* optional */
  const archload_example* examples; /* optional */
  /* Set this if, and only if, the op has ARCHLOAD_DECLARE_DECLINES. It is asked before `scratch`
   * and `call`, and touches no tensor's data. To decline, it gives `set_error` the reason and
   * returns ARCHLOAD_DECLINED. */
  archload_op_fn accepts;
} archload_op_def;

/* Owned by the plugin, with all that it points to, for the life of the process. */
typedef struct archload_plugin_table {
  uint32_t size;
  uint32_t abi_version;
  const char* manifest;              /* declared with ARCHLOAD_DECLARE_MANIFEST */
  const archload_op_def* const* ops; /* ends with NULL */
  archload_init_fn init;             /* optional; runs once for each device, before its first op */
} archload_plugin_table;

/* The only symbol that a plugin exports. Returns NULL to refuse the host. */
ARCHLOAD_EXPORT_ const archload_plugin_table* archload_plugin_entry(uint32_t host_abi_version);

#ifdef __cplusplus
}
#endif

/* The manifest is the section ARCHLOAD_MANIFEST_SECTION, of NUL-terminated `key=value` records,
 * which the host reads without running anything. ARCHLOAD_IN_MANIFEST puts a variable there. The
 * table points to each record, so the linker keeps them. */

#define ARCHLOAD_TEXT_(tokens) #tokens
/* A macro's value as a string. */
#define ARCHLOAD_TEXT(macro) ARCHLOAD_TEXT_(macro)

#if defined(__CUDACC__) && !defined(ARCHLOAD_WITH_CUDA)
#define ARCHLOAD_WITH_CUDA 1
#endif

#if defined(__CUDACC_VER_MAJOR__)
#define ARCHLOAD_CUDA_TEXT_ \
  ARCHLOAD_TEXT(__CUDACC_VER_MAJOR__) "." ARCHLOAD_TEXT(__CUDACC_VER_MINOR__)
#elif defined(ARCHLOAD_CUDA_VERSION)
#define ARCHLOAD_CUDA_TEXT_ ARCHLOAD_TEXT(ARCHLOAD_CUDA_VERSION)
#elif defined(ARCHLOAD_WITH_CUDA)
#error "ARCHLOAD_WITH_CUDA without nvcc needs the toolkit's version: -DARCHLOAD_CUDA_VERSION=13.0"
#else
#define ARCHLOAD_CUDA_TEXT_ "none"
#endif

#if defined(ARCHLOAD_FAST_MATH) || defined(__FAST_MATH__)
#define ARCHLOAD_MATH_TEXT_ "fast"
#else
#define ARCHLOAD_MATH_TEXT_ "precise"
#endif

/* A CPU tensor that reaches a kernel ruins the process's CUDA context, and nothing can see every
 * launch. So a build with CUDA serves the CPU only if its author defines ARCHLOAD_WITH_CPU. */
#if (defined(ARCHLOAD_WITH_CUDA) || defined(ARCHLOAD_CUDA_VERSION)) && \
    !defined(ARCHLOAD_WITH_CPU) && !defined(ARCHLOAD_NO_CPU)
#define ARCHLOAD_NO_CPU 1
#endif

#ifdef ARCHLOAD_NO_CPU
#define ARCHLOAD_CPU_TEXT_ "0"
#else
#define ARCHLOAD_CPU_TEXT_ "1"
#endif

/* clang-format off */
/* Once in a plugin. `name` is the one that applications open. */
#define ARCHLOAD_DECLARE_MANIFEST(variable, name, version)  \
  ARCHLOAD_IN_MANIFEST static const char variable[] =       \
      "name=" name "\0"                                     \
      "version=" version "\0"                               \
      "abi=" ARCHLOAD_TEXT(ARCHLOAD_ABI_VERSION) "\0"       \
      "math=" ARCHLOAD_MATH_TEXT_ "\0"                      \
      "cuda=" ARCHLOAD_CUDA_TEXT_ "\0"                      \
      "cpu=" ARCHLOAD_CPU_TEXT_
/* clang-format on */

/* A schema reads "scale(Tensor! out, Tensor input, float factor=2, Tensor? bias=None)". The types
 * are Tensor, bool, int, float, str, dtype, Tensor[], int[] and float[]; `!` marks what the op
 * writes and `?` admits None. */
#define ARCHLOAD_DECLARE_OP(variable, schema) \
  ARCHLOAD_IN_MANIFEST static const char variable[] = "op=" schema

/* Says more of an op, in the file that declares it. All three are strings; docs/reference/abi.md
 * lists the keys. */
#define ARCHLOAD_DECLARE(variable, key, op, value) \
  ARCHLOAD_IN_MANIFEST static const char variable[] = key "=" op ":" value
/* As ARCHLOAD_RETURNS in C++. */
#define ARCHLOAD_DECLARE_RETURNS(variable, op, outputs) \
  ARCHLOAD_DECLARE(variable, "returns", op, outputs)
/* As ARCHLOAD_BACKWARD in C++. */
#define ARCHLOAD_DECLARE_BACKWARD(variable, op, backward_op) \
  ARCHLOAD_DECLARE(variable, "backward", op, backward_op)
/* As ARCHLOAD_DOC in C++. */
#define ARCHLOAD_DECLARE_DOC(variable, op, text) ARCHLOAD_DECLARE(variable, "doc", op, text)
/* As ARCHLOAD_GPU_ONLY in C++. */
#define ARCHLOAD_DECLARE_GPU_ONLY(variable, op) ARCHLOAD_DECLARE(variable, "gpu_only", op, "")
/* As ARCHLOAD_DECLINES in C++, for an op that has `accepts`. */
#define ARCHLOAD_DECLARE_DECLINES(variable, op) ARCHLOAD_DECLARE(variable, "declines", op, "")

#endif /* ARCHLOAD_PLUGIN_H_ */
