/* The Tenon runtime: runs compiled modules. C99; docs/c-api.md is the manual. */
#ifndef TENON_TENON_H
#define TENON_TENON_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The release that this header belongs to. docs/compatibility.md says what later ones keep. */
#define TENON_VERSION_MAJOR 0
#define TENON_VERSION_MINOR 1
#define TENON_VERSION_PATCH 0

#define TENON_MAX_RANK 8
#define TENON_ALIGNMENT 64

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
  TENON_SYSTEM_ERROR = 9,
  TENON_NO_GRADIENT = 10,
  TENON_STALE = 11,
  TENON_BAD_CHECKPOINT = 12,
  TENON_CHECKPOINT_MISMATCH = 13,
  TENON_NO_WEIGHTS = 14,
  TENON_BAD_WEIGHTS = 15,
  TENON_WEIGHTS_MISMATCH = 16,
  TENON_PENDING = 17,
  TENON_NO_DEVICE = 18,
  TENON_DEVICE_LOST = 19,
  TENON_DEVICE_ERROR = 20,
  TENON_STATE_FULL = 21,
  TENON_OPERATOR_FAILED = 22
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

/* An extent of an output that depends on data, and has no bound: see tenon_context_get_output(). */
#define TENON_UNBOUNDED (-2)

/* What a module declares about one input, output or state. */
typedef struct tenon_tensor_info {
  const char *name;
  tenon_dtype dtype;
  int32_t rank;
  const int64_t *shape; /* -1 where the extent is dynamic, or TENON_UNBOUNDED */
  const char *text;     /* such as "f32[batch, 384]" */
} tenon_tensor_info;

/* A sentence for any status. */
const char *tenon_status_message(tenon_status status);

/* An element's size in bytes, and its name, such as "f32". 0 and "unknown" for an invalid type. */
size_t tenon_dtype_size(tenon_dtype dtype);
const char *tenon_dtype_name(tenon_dtype dtype);

/* ---- Memory and threads ---- */

/* With a null `pointer`, `call` returns `size` bytes aligned to TENON_ALIGNMENT, or null if it
 * cannot. Otherwise `size` is 0, and it frees `pointer`. A null `call`, like a null pointer to an
 * allocator, means the C library's heap. */
typedef struct tenon_allocator {
  void *self;
  void *(*call)(void *self, void *pointer, size_t size);
} tenon_allocator;

typedef void (*tenon_task)(void *data, int32_t part, int32_t parts);

/* `parallel_for` calls `task` once for each part in [0, parts), in any order and on any threads,
 * and returns when all are done. With a null `parallel_for`, everything runs on the caller. */
typedef struct tenon_executor {
  void *self;
  int32_t thread_count;
  void (*parallel_for)(void *self, tenon_task task, void *data, int32_t parts);
} tenon_executor;

/* Worker threads. Any number of contexts may use one pool at once; it must outlive their calls. */
typedef struct tenon_thread_pool tenon_thread_pool;

/* `thread_count` includes the calling thread. 0 means one for each physical core that the affinity
 * mask and the cgroup quota allow. */
tenon_status tenon_thread_pool_create(int32_t thread_count, const tenon_allocator *allocator,
                                      tenon_thread_pool **pool);
void tenon_thread_pool_destroy(tenon_thread_pool *pool);
tenon_executor tenon_thread_pool_executor(tenon_thread_pool *pool);

/* ---- Tensors ---- */

/* A view of memory. Element (i, j, ...) is element `offset + i * strides[0] + j * strides[1] + ...`
 * of `data`, which needs no alignment, and may be null if the tensor is empty. */
typedef struct tenon_tensor {
  void *data;
  tenon_dtype dtype;
  int32_t rank;
  int64_t offset;
  int64_t shape[TENON_MAX_RANK];
  int64_t strides[TENON_MAX_RANK];
} tenon_tensor;

/* A dense row-major view. Bad arguments give a view that every function refuses. */
tenon_tensor tenon_tensor_view(const void *data, tenon_dtype dtype, int32_t rank,
                               const int64_t *shape);

/* The bytes that a dense copy would take, or -1 if the type or shape is invalid. */
int64_t tenon_tensor_size(const tenon_tensor *tensor);

/* Gives `tensor`, whose type and shape are set, dense uninitialized memory of its own. */
tenon_status tenon_tensor_allocate(tenon_tensor *tensor, const tenon_allocator *allocator);
void tenon_tensor_free(tenon_tensor *tensor, const tenon_allocator *allocator);

/* ---- Modules ---- */

/* These return 0 or null for an index out of range, or a module that this runtime cannot read. */
const char *tenon_module_name(const tenon_module *module);
int32_t tenon_module_input_count(const tenon_module *module);
int32_t tenon_module_output_count(const tenon_module *module);
int32_t tenon_module_state_count(const tenon_module *module);
int32_t tenon_module_dim_count(const tenon_module *module);
int32_t tenon_module_variant_count(const tenon_module *module);
const tenon_tensor_info *tenon_module_input(const tenon_module *module, int32_t index);
const tenon_tensor_info *tenon_module_output(const tenon_module *module, int32_t index);
const tenon_tensor_info *tenon_module_state(const tenon_module *module, int32_t index);
const char *tenon_module_dim_name(const tenon_module *module, int32_t index);
const char *tenon_module_variant_name(const tenon_module *module, int32_t index);

/* A FlatBuffer of schemas/module.fbs. */
const uint8_t *tenon_module_metadata(const tenon_module *module, size_t *size);

/* ---- Weights in a file ---- */

/* Joins a module that was compiled with `--weights file` to that file. It must not move while it is
 * open, and must outlive the contexts that use it, of which there may be any number. */
typedef struct tenon_weights {
  const tenon_module *module; /* to use in place of NAME_module; null unless open */
  const char *error;          /* why the last function failed, or "" */
  uint64_t reserved[30];
} tenon_weights;

/* Maps the file. This and the next check its header against `module`, and read nothing else. */
tenon_status tenon_weights_open(tenon_weights *weights, const tenon_module *module,
                                const char *path);
/* Uses the bytes of the file where they are, such as in flash. `data` is aligned to
 * TENON_ALIGNMENT, and `size` may be more than the file's. */
tenon_status tenon_weights_attach(tenon_weights *weights, const tenon_module *module,
                                  const void *data, size_t size);
/* Reads every byte, and compares their checksum with the header's. */
tenon_status tenon_weights_verify(tenon_weights *weights);
/* Harmless on zeroed weights, and on ones that failed to open. */
void tenon_weights_close(tenon_weights *weights);

/* ---- Contexts ---- */

/* A GPU: see device.h. */
typedef struct tenon_device tenon_device;

/* Start from TENON_CONTEXT_OPTIONS_INIT. Zero is the default of every other field. */
typedef struct tenon_context_options {
  size_t size; /* of this struct, so that later versions can add fields */
  tenon_allocator allocator;
  tenon_executor executor;
  const char *cpu_variant; /* a variant to use instead of the best; the CPU must support it */
  tenon_device *device;    /* for a module compiled with --device, instead of the default one */
} tenon_context_options;

#define TENON_CONTEXT_OPTIONS_INIT                                                                 \
  {sizeof(tenon_context_options), {NULL, NULL}, {NULL, 0, NULL}, NULL, NULL}

/* `options` may be null. On failure `*context` is null. */
tenon_status tenon_context_create(const tenon_module *module, const tenon_context_options *options,
                                  tenon_context **context);
void tenon_context_destroy(tenon_context *context);

/* A context that lives wholly in `memory`, which needs no alignment, and that never allocates. It
 * takes at most NAME_CONTEXT_SIZE bytes, and the rest is its workspace. */
tenon_status tenon_context_create_in(const tenon_module *module,
                                     const tenon_context_options *options, void *memory,
                                     size_t size, tenon_context **context);

/* Lends the context its working memory, aligned to TENON_ALIGNMENT; a call that needs more fails.
 * Nothing is kept there between calls. With null, the context allocates its own again. */
tenon_status tenon_context_set_workspace(tenon_context *context, void *memory, size_t size);

/* Why the last call with this context failed, or "" if it did not. Valid until the next call. */
const char *tenon_context_error(const tenon_context *context);

/* The name of the CPU variant that this context runs. */
const char *tenon_context_variant(const tenon_context *context);

/* In the next three, `dims` has a value for each dynamic dimension. With none it may be null. */

/* Computes the workspace size in bytes and describes each output as a dense view with null data.
 * Pass null for a result that is not wanted. */
tenon_status tenon_context_measure(tenon_context *context, const int64_t *dims,
                                   int64_t *workspace_size, tenon_tensor *outputs,
                                   int32_t output_count);

/* For a module with gradients: the bytes that its forward function saves for its backward function.
 * Unless that buffer is aligned to TENON_ALIGNMENT, each call copies it. `dims` are that
 * function's: the model's, and then any with which a state grows. */
tenon_status tenon_context_measure_saved(tenon_context *context, const int64_t *dims,
                                         int64_t *size);

/* Which calls tenon_context_reserve() provides for. */
typedef int32_t tenon_reserve;
enum {
  TENON_RESERVE_DENSE = 0,     /* dense, aligned and separate tensors */
  TENON_RESERVE_ANY_LAYOUT = 1 /* also room to copy every input and output */
};

/* Allocates now, so that calls with these dims allocate nothing, forward and backward included.
 * Without this the context grows when a call needs it to, as it always does for an unbounded size.
 */
tenon_status tenon_context_reserve(tenon_context *context, const int64_t *dims, tenon_reserve what);

/* ---- Calls ---- */

/* Describes each output that these inputs give as a dense view with null data. Reads only the
 * inputs' types and shapes. */
tenon_status tenon_infer_outputs(tenon_context *context, const tenon_tensor *inputs,
                                 int32_t input_count, tenon_tensor *outputs, int32_t output_count);

/* Runs the module on views with any strides, in the model's order. An output may be exactly one of
 * the inputs where the model is elementwise; it may overlap nothing else. */
tenon_status tenon_call(tenon_context *context, const tenon_tensor *inputs, int32_t input_count,
                        const tenon_tensor *outputs, int32_t output_count);

/* Writes the extents that an output had in the last call, which must have succeeded. Where they
 * depend on data, the functions above describe and take the largest shape that the output can have,
 * and a call writes its elements, in row-major order of the real shape, to the first of those. */
tenon_status tenon_context_output_shape(tenon_context *context, int32_t index, int64_t *shape);

/* A dense view of an output with an extent that is TENON_UNBOUNDED, as the last call left it. Such
 * an output lives in the context until the next call, to which it may be an input. The functions
 * above describe and take an empty tensor in its place. */
tenon_status tenon_context_get_output(tenon_context *context, int32_t index, tenon_tensor *view);

/* ---- State ---- */

/* A module that was compiled with `--state` keeps tensors in its context from one call to the next.
 * A call that fails leaves them as they were. */

/* Makes every state as it is in a new context: empty if it grows, and otherwise its first value
 * in the model, or zeros. Its other dimensions are then those of the next call. Allocates and frees
 * nothing. */
tenon_status tenon_context_reset(tenon_context *context);

/* A strided view of the state where it lies, for reading until the context is next changed. */
tenon_status tenon_context_get_state(tenon_context *context, int32_t index, tenon_tensor *view);

/* Copies `value` into the state. Given the state's own view with a smaller extent on an axis that
 * grows, it drops the end of that axis and copies nothing. */
tenon_status tenon_context_set_state(tenon_context *context, int32_t index,
                                     const tenon_tensor *value);

/* ---- Random numbers ---- */

/* What a model draws is a function of its context's seed and of the number of the call. Both start
 * at 0, and each call that succeeds adds 1 to the latter, unless it is of the backward function.
 * tenon_context_reset() changes neither. */

/* `call` is the number of the next call: 0 to start afresh. */
tenon_status tenon_context_set_seed(tenon_context *context, uint64_t seed, uint64_t call);
tenon_status tenon_context_get_seed(tenon_context *context, uint64_t *seed, uint64_t *call);

/* ---- Asynchronous calls ---- */

/* A call that was submitted. One thread uses it at a time. It may outlive its context. */
typedef struct tenon_future tenon_future;

#define TENON_FOREVER (-1)

/* In nanoseconds. */
typedef struct tenon_timings {
  int64_t queued_ns; /* from the submission to the start of the call */
  int64_t run_ns;    /* from its start to its end */
  int64_t device_ns; /* how much of that a device spent in kernels; 0 on the CPU */
} tenon_timings;

/* Has a thread of the context's own do a tenon_call(), after those submitted before. The views are
 * copied, but their memory must stay. Until all its calls are done, a context may only be given to
 * this function, or to tenon_context_destroy(), which waits for them. */
tenon_status tenon_submit(tenon_context *context, const tenon_tensor *inputs, int32_t input_count,
                          const tenon_tensor *outputs, int32_t output_count, tenon_future **future);

/* The call's status, or TENON_PENDING if it is not done in time. A timeout of 0 polls. */
tenon_status tenon_future_wait(tenon_future *future, int64_t timeout_ns);

/* These are "" and zeros until a wait has found the call done. */
const char *tenon_future_error(const tenon_future *future);
tenon_timings tenon_future_timings(const tenon_future *future);

/* Waits for the call first. */
void tenon_future_destroy(tenon_future *future);

#ifdef __cplusplus
}
#endif

#endif
