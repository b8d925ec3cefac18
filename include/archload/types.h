/* Values that cross both boundaries: application to host, and host to plugin. */
#ifndef ARCHLOAD_TYPES_H_
#define ARCHLOAD_TYPES_H_

#include <archload/detail/platform.h>
#include <stddef.h>
#include <stdint.h>

/* What a function that can fail returns. */
typedef int32_t archload_status;
/* The values of archload_status. */
enum {
  ARCHLOAD_OK = 0,
  ARCHLOAD_INVALID_ARGUMENT = 1,
  ARCHLOAD_OP_FAILED = 2,
  ARCHLOAD_NOT_FOUND = 3, /* no file of that name anywhere */
  ARCHLOAD_UNUSABLE = 4,  /* files were found, and none can serve the device */
  ARCHLOAD_NO_SUCH_OP = 5,
  ARCHLOAD_NO_SUCH_DEVICE = 6,
  ARCHLOAD_OUT_OF_MEMORY = 7,
  ARCHLOAD_INTERNAL_ERROR = 8,
  ARCHLOAD_INTERRUPTED = 9
};

/* Types of device, by DLPack's numbers. A plugin only ever sees CPU and CUDA. */
enum {
  ARCHLOAD_DEVICE_ANY = 0,
  ARCHLOAD_DEVICE_CPU = 1,
  ARCHLOAD_DEVICE_CUDA = 2,
  ARCHLOAD_DEVICE_CUDA_PINNED = 3,  /* counts as CPU */
  ARCHLOAD_DEVICE_CUDA_MANAGED = 13 /* counts as CUDA */
};

/* The CPU or one GPU. */
typedef struct archload_device {
  int32_t type;
  int32_t index; /* CUDA's device number; 0 for the CPU */
} archload_device;

/* The codes of archload_dtype. The numbers are DLPack's. */
enum {
  ARCHLOAD_DTYPE_INT = 0,
  ARCHLOAD_DTYPE_UINT = 1,
  ARCHLOAD_DTYPE_FLOAT = 2,
  ARCHLOAD_DTYPE_BFLOAT = 4,
  ARCHLOAD_DTYPE_COMPLEX = 5,
  ARCHLOAD_DTYPE_BOOL = 6,
  ARCHLOAD_DTYPE_FLOAT8_E4M3FN = 10,
  ARCHLOAD_DTYPE_FLOAT8_E4M3FNUZ = 11,
  ARCHLOAD_DTYPE_FLOAT8_E5M2 = 12,
  ARCHLOAD_DTYPE_FLOAT8_E5M2FNUZ = 13,
  ARCHLOAD_DTYPE_FLOAT8_E8M0FNU = 14,
  ARCHLOAD_DTYPE_FLOAT4_E2M1FN = 17
};

/* An element type: one of the codes above, its size, and how many are packed together. */
typedef struct archload_dtype {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
} archload_dtype;

/* Laid out as DLPack's DLTensor, and borrowed for the length of a call. */
typedef struct archload_tensor {
  void* data;
  archload_device device;
  int32_t ndim;
  archload_dtype dtype;
  const int64_t* shape;
  const int64_t*
      strides;          /* in elements; callers may pass NULL for row-major, plugins never see it */
  uint64_t byte_offset; /* always 0 inside a plugin */
} archload_tensor;

/* The tags of archload_value. */
enum {
  ARCHLOAD_VALUE_NONE = 0,
  ARCHLOAD_VALUE_BOOL = 1,
  ARCHLOAD_VALUE_INT = 2,
  ARCHLOAD_VALUE_FLOAT = 3,
  ARCHLOAD_VALUE_STRING = 4,
  ARCHLOAD_VALUE_TENSOR = 5,
  ARCHLOAD_VALUE_DTYPE = 6,
  ARCHLOAD_VALUE_INT_LIST = 7,
  ARCHLOAD_VALUE_FLOAT_LIST = 8,
  ARCHLOAD_VALUE_TENSOR_LIST = 9
};

/* Flags of a tensor value. */
enum {
  /* Refused for an argument that the op writes. */
  ARCHLOAD_VALUE_READ_ONLY = 1,
  /* Optional: saves the host from checking again, on every call, that the tensor has data, a shape
   * with no negative size, strides, at most ARCHLOAD_MAX_DIMS dimensions and no byte offset. */
  ARCHLOAD_VALUE_WELL_FORMED = 2
};

/* The value's tag says what `items` points to: int64_t, double, or archload_value with the tag
 * TENSOR. An empty list fits every type of list, and its `items` may be NULL. */
typedef struct archload_list {
  int64_t count;
  const void* items;
} archload_list;

/* An argument or a result of any type. The tag says which member of `as` holds it. */
typedef struct archload_value {
  uint32_t tag;
  uint32_t flags;
  union {
    int64_t integer; /* INT, and BOOL as 0 or 1 */
    double real;
    const char* string;            /* borrowed, NUL-terminated */
    const archload_tensor* tensor; /* borrowed */
    archload_dtype dtype;
    const archload_list* list; /* borrowed */
  } as;
} archload_value;

/* The most arguments of an op, and the most dimensions of a tensor. */
enum { ARCHLOAD_MAX_ARGS = 48, ARCHLOAD_MAX_DIMS = 12 };

#endif /* ARCHLOAD_TYPES_H_ */
