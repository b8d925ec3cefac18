/* The host's C API. Every function is thread-safe, and none aborts or exits.
 *
 * A struct that starts with `size` only grows at its end: zero it, then set `size` to its sizeof.
 * An older host refuses one that sets a field which it does not know.
 * Lists of strings end with NULL, and a NULL list is empty. */
#ifndef ARCHLOAD_ARCHLOAD_H_
#define ARCHLOAD_ARCHLOAD_H_

#include <archload/types.h>

#ifdef ARCHLOAD_BUILDING_HOST
#define ARCHLOAD_API ARCHLOAD_EXPORT_
#else
#define ARCHLOAD_API ARCHLOAD_IMPORT_
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* An opened plugin, which archload_close frees. */
typedef struct archload_plugin archload_plugin;
/* An op of a plugin, by name. */
typedef struct archload_op archload_op;
/* Every candidate in search order, each with its verdict, and the one chosen. */
typedef struct archload_report archload_report;

/* The host's version, such as "0.2.0". */
ARCHLOAD_API const char* archload_version(void);

/* Frees a string that a function returned through a `char**`. */
ARCHLOAD_API void archload_free(char* text);

/* ---- Errors ---- */

/* This thread's last failure, valid until its next one. The first line is the cause. */
ARCHLOAD_API const char* archload_last_error(void);

/* Its status, for a failure that reached the caller as a framework's exception. */
ARCHLOAD_API archload_status archload_last_status(void);

/* The report behind this thread's last failure, or NULL if it has none. The caller frees it. */
ARCHLOAD_API archload_report* archload_last_report(void);

/* ---- Opening and loading ---- */

/* The values of a switch among the options. */
enum { ARCHLOAD_OFF = -1, ARCHLOAD_FROM_ENVIRONMENT = 0, ARCHLOAD_ON = 1 };

/* A plugin to compile on first use, instead of searching for one. */
typedef struct archload_sources {
  uint32_t size;
  const char* const* files;
  const char* const* include_dirs;
  const char* const* flags;
  const char* const* libraries;
} archload_sources;

/* How a variant is chosen. What is left at zero comes from the environment. */
typedef struct archload_options {
  uint32_t size;
  int32_t precise;                  /* ARCHLOAD_ON: never fast math. The environment can also ask */
  int32_t strict;                   /* only the arch tier counts */
  int32_t jit;                      /* compile source when no binary fits; on by default */
  const char* variant;              /* the one folder that GPUs may use, such as "sm100" */
  const char* const* roots;         /* searched instead of the default root */
  const char* const* required_ops;  /* a variant that lacks one is passed over */
  const char* const* site_packages; /* where to look for NVIDIA's pip packages */
  const archload_sources* sources;
} archload_options;

/* Reads the environment, and touches neither the disk nor the driver. `options` may be NULL. */
ARCHLOAD_API archload_status archload_open(const char* name, const archload_options* options,
                                           archload_plugin** plugin);

/* Frees the handle and its ops. Loaded code stays loaded. */
ARCHLOAD_API void archload_close(archload_plugin* plugin);

/* Whether something can serve the device. Runs no plugin code and builds nothing. */
ARCHLOAD_API archload_status archload_available(const archload_plugin* plugin,
                                                archload_device device, int32_t* available);

/* Selects and loads now, rather than on the first call, every variant that the device's calls can
 * reach. Success and failure are both remembered. */
ARCHLOAD_API archload_status archload_load(const archload_plugin* plugin, archload_device device);

/* Asked about every 25 ms, on the loading thread, while a load waits for a compiler or for another
 * thread or process. A result other than 0 stops the compiler and fails the load with
 * ARCHLOAD_INTERRUPTED; the next load starts afresh. NULL removes it. */
typedef int32_t (*archload_interrupt_check)(void* context);
/* Sets that function for the whole process. */
ARCHLOAD_API void archload_set_interrupt_check(archload_interrupt_check check, void* context);

/* ---- Reports ---- */

/* A file that might serve a device, and the verdict on it. */
typedef struct archload_candidate {
  uint32_t size;
  const char* path;
  const char* variant; /* its folder, such as "sm90"; empty outside a variant folder */
  const char* tier;
  const char* verdict;
  const char* detail;
  /* The ops whose calls reach it, ending with NULL. A later candidate with the same op gets the
   * calls that this one declines. */
  const char* const* ops;
} archload_candidate;

/* What happened when the device's variant was loaded or, before that, what would happen. */
ARCHLOAD_API archload_status archload_get_report(const archload_plugin* plugin,
                                                 archload_device device, archload_report** report);

/* The report for a simulated target: `gpu` as "sm120", "12.0" or "cpu"; `driver` as "12.8", or NULL
 * for one that is new enough. */
ARCHLOAD_API archload_status archload_explain(const archload_plugin* plugin, const char* gpu,
                                              const char* driver, archload_report** report);

/* The text to show to a user. It belongs to the report. */
ARCHLOAD_API const char* archload_report_text(const archload_report* report);
/* What `archload explain --json` prints. It belongs to the report. */
ARCHLOAD_API const char* archload_report_json(const archload_report* report);
/* The candidate that won, or NULL. It belongs to the report. */
ARCHLOAD_API const archload_candidate* archload_report_chosen(const archload_report* report);
/* A candidate by its place in the search, or NULL past the last. It belongs to the report. */
ARCHLOAD_API const archload_candidate* archload_report_candidate(const archload_report* report,
                                                                 size_t index);
/* Frees the report, with its texts and candidates. */
ARCHLOAD_API void archload_report_free(archload_report* report);

/* ---- Ops ---- */

/* One argument of an op. */
typedef struct archload_arg_info {
  uint32_t size;
  uint32_t tag;
  const char* name;
  int32_t written;
  int32_t optional;                    /* admits None */
  const archload_value* default_value; /* NULL if the argument is required */
  int32_t keyword_only;
} archload_arg_info;

/* A written argument that the op can also return. */
typedef struct archload_output_info {
  uint32_t size;
  uint32_t position;  /* among the op's arguments */
  const char* dtype;  /* as declared: "float32", "input.dtype" or a dtype argument's name */
  const char* shape;  /* as declared: "*input.shape[:-1], k" */
  int32_t condition;  /* the position of the argument that says whether it is made, or -1 */
  int32_t by_default; /* a tensor that the caller passes may have another dtype or shape */
} archload_output_info;

/* An op as its plugin declares it. */
typedef struct archload_op_info {
  uint32_t size;
  const char* name;
  const char* schema;
  const archload_arg_info* const* args;       /* ends with NULL */
  const archload_output_info* const* outputs; /* ends with NULL */
  uint32_t result_tag; /* of the scalar that it returns, or ARCHLOAD_VALUE_NONE */
  int32_t gpu_only;
  const char* backward; /* the op that gives its gradients, or "" */
  const char* doc;
  const char* unreadable; /* why this host cannot call it, or "" */
  int32_t random;
  int32_t nondeterministic;
  /* JSON for a framework's bridge: sizes as trees, gradients and casts. See docs/reference/abi.md.
   */
  const char* parsed;
} archload_op_info;

/* The ops that serve a device, loading its variant. For ARCHLOAD_DEVICE_ANY, those of every
 * compiled variant, read without loading or starting CUDA; a plugin that exists only as source is
 * built. The list ends with NULL and belongs to the plugin handle. */
ARCHLOAD_API archload_status archload_list_ops(const archload_plugin* plugin,
                                               archload_device device,
                                               const archload_op_info* const** ops);

/* The handle belongs to the plugin handle. Nothing is loaded, so a wrong name fails when called. */
ARCHLOAD_API archload_status archload_get_op(const archload_plugin* plugin, const char* name,
                                             const archload_op** op);

/* Where and how one call runs. */
typedef struct archload_call_options {
  uint32_t size;
  uint32_t keyword_count;      /* how many of the last arguments are passed by name */
  const char* const* keywords; /* their names */
  archload_device device;      /* ARCHLOAD_DEVICE_ANY: that of the tensors */
  void* stream;                /* a cudaStream_t; NULL is the default stream */
  void* scratch;
  uint64_t scratch_bytes;
  /* Optional. Called when the op needs more than `scratch_bytes`; returns NULL if it cannot. */
  void* (*allocate_scratch)(void* context, archload_device device, uint64_t bytes);
  void* allocate_context;
} archload_call_options;

/* Once the device's variant is loaded, this takes no lock, and allocates nothing unless the items
 * of a list need converting. `options` may be NULL. */
ARCHLOAD_API archload_status archload_call(const archload_op* op, const archload_value* args,
                                           size_t arg_count, const archload_call_options* options);

/* Gives memory for the outputs that a caller leaves out. */
typedef struct archload_allocator {
  uint32_t size;
  /* Sets `tensor->data` to memory for the op's output number `index`. The host has filled in the
   * rest. The strides leave no gaps, and are row-major unless the op declares a layout; they and
   * the shape last until this returns. The memory is the caller's to free, even if the call fails.
   */
  archload_status (*allocate)(void* context, uint32_t index, archload_tensor* tensor);
  void* context;
} archload_allocator;

/* As archload_call, but outputs that are left out or None are allocated, and `result` gets the
 * scalar that the op returns, or None. `options`, `allocator` and `result` may be NULL. */
ARCHLOAD_API archload_status archload_call_returning(const archload_op* op,
                                                     const archload_value* args, size_t arg_count,
                                                     const archload_call_options* options,
                                                     const archload_allocator* allocator,
                                                     archload_value* result);

/* How much scratch memory that call would need. */
ARCHLOAD_API archload_status archload_scratch_bytes(const archload_op* op,
                                                    const archload_value* args, size_t arg_count,
                                                    const archload_call_options* options,
                                                    uint64_t* bytes);

/* ---- Frameworks ---- */

/* Hexadecimal digits that change with the plugin's code, its declarations and the options that
 * choose among its variants. Reads every variant; a plugin that exists only as source is built. */
ARCHLOAD_API archload_status archload_fingerprint(const archload_plugin* plugin, char** text);

/* Adds a kernel for each op to the dispatcher of the libtorch that is loaded, 2.11 or later. They
 * serve the compiled graphs that call the plugin as torch.ops.NAMESPACE, and outlive the handle. */
ARCHLOAD_API archload_status archload_register_in_pytorch(const archload_plugin* plugin,
                                                          const char* name_space);

/* ---- Python extension modules ---- */

/* What only the interpreter knows about a module's files. */
typedef struct archload_python_options {
  uint32_t size;
  const char* const* suffixes; /* of a module's files, best first: ".abi3.so", ".so", ".py" */
  const char* normal_import;   /* the file that `import NAME` would find, tried last; or NULL */
  const char* imported;        /* a file in use, which is then the only one that can win; or NULL */
} archload_python_options;

/* Searches under the handle's name and options for an ordinary Python module rather than a plugin.
 * A compiled winner is loaded, so its static initialisers have run, and is left for Python to
 * import. ARCHLOAD_DEVICE_ANY asks for one file that serves every visible GPU. Nothing is built or
 * remembered. */
ARCHLOAD_API archload_status archload_load_python_module(const archload_plugin* plugin,
                                                         archload_device device,
                                                         const archload_python_options* options,
                                                         archload_report** report);

/* ---- Plain libraries, and what is installed ---- */

/* The path of the plain library that a device should get, for dlopen or its kind. The search is a
 * plugin's, and also knows names such as libNAME_cuda128.so. `cuda` is the version to match, as
 * "12.8", or NULL for the newest that the driver can run. ARCHLOAD_DEVICE_ANY is every visible GPU.
 * The CUDA libraries that the file needs are loaded; the file itself is not. `options` may be NULL.
 */
ARCHLOAD_API archload_status archload_find_variant(const char* name,
                                                   const archload_options* options,
                                                   archload_device device, const char* cuda,
                                                   char** path);

/* The names of the plugins that a search with these options finds, sorted. Runs none of their code.
 * The list ends with NULL, and goes to archload_free_list. `options` may be NULL. */
ARCHLOAD_API archload_status archload_list_plugins(const archload_options* options, char*** names);
/* Frees what archload_list_plugins returned. */
ARCHLOAD_API void archload_free_list(char** names);

/* ---- The machine ---- */

/* The number of GPUs that CUDA would show; 0 without a working driver. */
ARCHLOAD_API archload_status archload_gpu_count(int32_t* count);

/* A GPU's compute capability, such as 9 and 0. */
ARCHLOAD_API archload_status archload_gpu_capability(int32_t index, int32_t* major, int32_t* minor);

/* Which copy of a CUDA library is wanted. */
typedef struct archload_find_options {
  uint32_t size;
  int32_t cuda_major; /* 0: the newest that the driver can run */
  const char* const* site_packages;
  int32_t load; /* also load it, with what it needs, so that its soname resolves from then on */
  /* Callers leave four bytes of padding unset here, so a new field must start after them. */
} archload_find_options;

/* Finds a CUDA library by short name ("cudart", "nvrtc", "driver") or exact soname. Fails with
 * ARCHLOAD_NOT_FOUND. `options` and `found_via` may be NULL. */
ARCHLOAD_API archload_status archload_find_cuda_library(const char* name,
                                                        const archload_find_options* options,
                                                        char** path, char** found_via);

/* What any library holds, as the JSON of `archload inspect`. Runs none of its code. */
ARCHLOAD_API archload_status archload_inspect(const char* path, char** json);

/* ---- Logging ---- */

/* Fallbacks and builds are warnings. Each step of a search is a debug message. */
enum { ARCHLOAD_LOG_OFF = 0, ARCHLOAD_LOG_WARN = 1, ARCHLOAD_LOG_DEBUG = 2 };

/* Gets each message with its level. */
typedef void (*archload_log_sink)(void* context, int32_t level, const char* message);

/* Replaces standard error as the place for messages; NULL restores it. A sink can be called from
 * several threads at once. It may load plugins; what those loads log is not sent to it. */
ARCHLOAD_API void archload_set_log_sink(archload_log_sink sink, void* context);

/* Overrides ARCHLOAD_LOG. */
ARCHLOAD_API void archload_set_log_level(int32_t level);

#ifdef __cplusplus
}
#endif

#endif /* ARCHLOAD_ARCHLOAD_H_ */
