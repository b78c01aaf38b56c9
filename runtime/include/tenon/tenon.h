/* The Tenon runtime: runs compiled modules. C99. */
#ifndef TENON_TENON_H
#define TENON_TENON_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TENON_MAX_RANK 8

/* Zero is success. tenon_context_error() says what went wrong in a failed call. */
typedef int32_t tenon_status;
enum {
  TENON_OK = 0,
  TENON_INVALID_ARGUMENT = 1,
  TENON_TYPE_MISMATCH = 2,
  TENON_SHAPE_MISMATCH = 3,
  TENON_OVERLAP = 4,
  TENON_INDEX_OUT_OF_RANGE = 5,
  TENON_OUT_OF_MEMORY = 6,
  TENON_UNSUPPORTED_CPU = 7,
  TENON_ABI_MISMATCH = 8,
  TENON_SYSTEM_ERROR = 9
};

typedef int32_t tenon_dtype;
enum {
  TENON_BOOL = 0,
  TENON_I8 = 1,
  TENON_I16 = 2,
  TENON_I32 = 3,
  TENON_I64 = 4,
  TENON_U8 = 5,
  TENON_U16 = 6,
  TENON_U32 = 7,
  TENON_U64 = 8,
  TENON_F16 = 9,
  TENON_BF16 = 10,
  TENON_F32 = 11,
  TENON_F64 = 12,
  TENON_COMPLEX64 = 13,
  TENON_COMPLEX128 = 14
};

/* A compiled model: immutable, and shareable between threads. */
typedef struct tenon_module tenon_module;

/* The mutable state of calls into one module. One thread uses it at a time. */
typedef struct tenon_context tenon_context;

/* What a module declares about one input or output. */
typedef struct tenon_tensor_info {
  const char *name;
  tenon_dtype dtype;
  int32_t rank;
  const int64_t *shape; /* -1 where the extent is dynamic */
  const char *text;     /* such as "f32[batch, 384]" */
} tenon_tensor_info;

#ifdef __cplusplus
}
#endif

#endif
