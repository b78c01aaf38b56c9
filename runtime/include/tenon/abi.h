/* The contract between compiled objects and the runtime; programs use tenon.h instead.
 * compiler/codegen/host/Abi.cpp builds the same layouts. Changing one takes a new
 * TENON_ABI_VERSION: see docs/compatibility.md. */
#ifndef TENON_ABI_H
#define TENON_ABI_H

#include "tenon/tenon.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Version 1 is the same, but has no seed, never reserves memory during a call, and lacks the fields
 * that are marked as of version 2. Read those through TENON_SINCE_ABI_2. */
#define TENON_ABI_VERSION 2
#define TENON_RUNS_ABI(version) ((version) >= 1 && (version) <= TENON_ABI_VERSION)
#define TENON_SINCE_ABI_2(module, field) ((module)->abi_version >= 2 ? (module)->field : 0)
#define TENON_WORKSPACE_ALIGNMENT 64
#define TENON_FAULT_VALUES 4
#define TENON_DERIVED_EXTENT (-2)
#define TENON_NO_OFFSET (-1)

/* A thread must get this many cycles of work to repay the handover, and the cache misses on data
 * that another thread wrote. */
#define TENON_MIN_THREAD_COST 6000

/* The most that a context takes before its workspace, padding included. `axes` and `operands` count
 * the inputs and outputs of the module's largest function, and a state counts as two of those. */
#define TENON_CONTEXT_BYTES(dims, axes, operands)                                                  \
  (1152 + 16 * (dims) + 16 * (axes) + 64 * (operands))

/* Does share `part` of a kernel's work, cut into `parts` equal shares. The result is the same for
 * every `parts` of at least 1. */
typedef void (*tenon_kernel)(void *frame, int32_t part, int32_t parts);

/* Why compiled code stopped. "{0}" to "{3}" in the message stand for the values. With
 * TENON_OPERATOR_FAILED, the last value is the address of a text, for which "{3}" stands. */
typedef struct tenon_fault {
  const char *message;
  int64_t values[TENON_FAULT_VALUES];
} tenon_fault;

/* Hears of each launch as it ends, with the fields of its tenon_step that the compiler knows. */
typedef struct tenon_recorder tenon_recorder;
struct tenon_recorder {
  void (*record)(tenon_recorder *recorder, int32_t step, int64_t flops, int64_t bytes);
};

/* What a call's random numbers are a function of. Kernels read it as u32[4]. */
typedef struct tenon_seed {
  uint64_t seed;
  uint64_t call;
} tenon_seed;

typedef struct tenon_invocation tenon_invocation;

/* A loop whose iterations may run in any order, side by side, and more than once. */
typedef struct tenon_loop {
  int64_t count;
  int64_t scratch_size; /* a multiple of TENON_WORKSPACE_ALIGNMENT */
  int64_t cost;         /* of an iteration, in cycles of one thread */
  int64_t launches;     /* in an iteration */
  /* Runs one iteration. Its temporaries are in `scratch`, or if that is null in the workspace. */
  tenon_status (*body)(tenon_invocation *invocation, int64_t *symbols, int64_t iteration,
                       void *scratch);
  int64_t *symbols;
} tenon_loop;

/* How many iterations, from the first on, are best dealt out whole. The rest would leave threads
 * idle, so they take turns, and the threads share each of their kernels. That is slower by a half,
 * and each launch ends in a barrier. */
static inline int64_t tenon_count_whole_iterations(const tenon_loop *loop, int32_t threads) {
  int64_t rest = loop->count % threads;
  int64_t turn = loop->cost / threads / 2 * 3 + loop->launches * TENON_MIN_THREAD_COST;
  return turn > 0 && rest > 1 && rest > loop->cost / turn ? loop->count : loop->count - rest;
}

/* One call in progress. Compiled code reaches the runtime through this alone. */
struct tenon_invocation {
  /* Runs every share of `kernel` and returns when all are done. `cost` estimates one thread's
   * cycles. Kernels known at compile time to be cheap are called directly instead. */
  void (*launch)(tenon_invocation *invocation, tenon_kernel kernel, void *frame, int64_t cost);
  const int64_t *dims; /* the caller's, and then the states' own */
  /* The inputs and then the outputs: dense, row-major, aligned to their scalars. After them come
   * each state's value, and then the place for each one's next. For an unbounded output, a call
   * that succeeds writes here where it has left it. */
  void **buffers;
  void *workspace;
  tenon_fault *fault;
  int32_t variant;
  const void *weights;      /* the module's */
  tenon_recorder *recorder; /* null unless the call is profiled */
  /* With `has_sizes`, a call that succeeds writes here the extents of each state's next value, and
   * then the real ones of each output. */
  int64_t *extents;
  /* At least `size` bytes, aligned like the workspace, for the arena `number`, or null. What that
   * arena held before is lost. It lasts until it is asked for again. */
  void *(*reserve)(tenon_invocation *invocation, int32_t number, int64_t size);
  const tenon_seed *seed;
  /* Null, or a place for what follows from the parameters alone, aligned like the workspace. With
   * `is_prepared`, a call of this function with these parameters has filled it. */
  void *prepared;
  int32_t is_prepared;
  /* Runs every iteration, and fails as the first of those that fail does. */
  tenon_status (*repeat)(tenon_invocation *invocation, const tenon_loop *loop);
};

/* The words of tenon_variant.features on x86-64. */
enum {
  TENON_CPUID_1_ECX,
  TENON_CPUID_7_EBX,
  TENON_CPUID_7_ECX,
  TENON_CPUID_7_EDX,
  TENON_CPUID_7_1_EAX,
  TENON_CPUID_7_1_EDX,
  TENON_CPUID_80000001_ECX,
  TENON_XCR0,
  TENON_FEATURE_WORDS
};

/* On AArch64 there is one word, with these bits. Other architectures leave all of them zero. */
enum { TENON_AARCH64_EXTENSIONS };
enum {
  TENON_AARCH64_FP16 = 1,
  TENON_AARCH64_DOTPROD = 2,
  TENON_AARCH64_I8MM = 4,
  TENON_AARCH64_BF16 = 8,
  TENON_AARCH64_SVE = 16,
  TENON_AARCH64_SVE2 = 32
};

/* One compilation of the kernels, and the bits that a CPU must have to run it. */
typedef struct tenon_variant {
  const char *name;
  uint32_t features[TENON_FEATURE_WORDS];
} tenon_variant;

/* What happens when an output is exactly one of the inputs. */
enum {
  TENON_IN_PLACE_REFUSED = 0,
  TENON_IN_PLACE_DIRECT = 1, /* the code is safe as it is */
  TENON_IN_PLACE_STAGED = 2  /* allowed, but the runtime must copy the input first */
};

/* A state has the row-major strides of the shape in which each axis that grows is at its limit. */
typedef struct tenon_state {
  tenon_tensor_info info;
  const char *next_name; /* of the model's output that is its next value */
  const int32_t *dims;   /* for each axis, the index of its dimension, or -1 where it is fixed */
  const int64_t *limits; /* for each axis, how far it may grow, or 0 if it does not */
  int32_t is_in_place;   /* whether its value and its next share one buffer */
} tenon_state;

typedef struct tenon_function {
  int32_t input_count;
  int32_t output_count;
  int32_t dim_count;
  const tenon_tensor_info *tensors; /* inputs, then outputs */
  /* The last dimensions may be twins, each of which repeats the pointer of an earlier name. Inputs
   * give a twin its own value; a caller's array of dimensions leaves it out, and it is the other's.
   */
  const char *const *dim_names;
  /* For each axis of each input in turn: the index of its dimension, -1 where it is fixed, or
   * TENON_DERIVED_EXTENT where it follows from the dimensions. */
  const int32_t *input_dims;
  /* TENON_IN_PLACE_* at [output * input_count + input]; null when all are refused. */
  const uint8_t *in_place;
  /* Checks non-negative `dims` against the model, then writes the extents of each output in turn,
   * after them each derived extent of an input, and to `sizes[0]` the bytes of workspace. It raises
   * `sizes[1]` to the largest tenon_loop.scratch_size. Fails with TENON_SHAPE_MISMATCH, on overflow
   * too. */
  tenon_status (*measure)(const int64_t *dims, int64_t *output_extents, int64_t sizes[2],
                          tenon_fault *fault);
  /* Needs dims that `measure` accepted. Fails with TENON_INDEX_OUT_OF_RANGE, or with
   * TENON_SHAPE_MISMATCH in a branch or loop that the dims do not suit. */
  tenon_status (*run)(tenon_invocation *invocation);
  /* Whether some extents are known only to `run`, so that `measure` gives their largest values.
   * `run` can then also fail with TENON_STATE_FULL. */
  int32_t has_sizes;
  int32_t state_count;
  int32_t state_dim_count; /* those that only states have; they follow the others in `dim_names` */
  const tenon_state *states;
} tenon_function;

/* A module that was compiled with gradients has two more functions, and with --eval a third:
 *
 *   forward(inputs..., [loss target], states..., parameters...)
 *       -> (outputs..., [loss], next states..., saved)
 *   backward(all of forward's inputs, cotangents..., saved) -> (gradients...)
 *   evaluate(all of forward's inputs) -> (forward's outputs, but for saved)
 *
 * To them a state is a dense tensor like any other. They have the model's dimensions, and then
 * those that only states have. After those, backward has one for each extent of a cotangent that
 * depends on data. `saved` is a u8 vector that only forward and backward can read. */
enum {
  TENON_FUNCTION_MODEL,
  TENON_FUNCTION_FORWARD,
  TENON_FUNCTION_BACKWARD,
  TENON_FUNCTION_EVALUATE
};

typedef struct tenon_gradient {
  int32_t parameter_count;
  int32_t has_loss;
  const int64_t *parameter_offsets; /* where each one's value is in the module's weights */
  const int32_t *targets;           /* for each gradient, the position of its input of forward */
  const int32_t *sources;           /* for each cotangent, the position of its output of forward */
  int32_t has_torch_scale;          /* complex gradients are twice dL/dz-bar */

  /* Of version 2. A state of forward is a buffer if the model gives it a first value, which then
   * has a place in the module's weights. Any other has TENON_NO_OFFSET. */
  int32_t state_count;
  const int64_t *state_offsets;
  const int64_t *prepared_sizes; /* for each function, of tenon_invocation.prepared; may be null */
} tenon_gradient;

#define TENON_WEIGHTS_MAGIC "TNWEIGHT"
#define TENON_WEIGHTS_VERSION 1

/* The start of a weights file, little-endian. Unlike the rest of this header, it is a stored
 * format: see docs/weights.md. */
typedef struct tenon_weights_header {
  char magic[8];
  uint32_t version;
  uint32_t crc32;  /* of the data */
  uint64_t offset; /* of the data in the file: a multiple of TENON_ALIGNMENT */
  uint64_t size;
  uint8_t identity[32]; /* the BLAKE3 hash of the data */
} tenon_weights_header;

struct tenon_module {
  uint32_t abi_version;
  int32_t function_count; /* function 0 is the model itself */
  int32_t variant_count;  /* most capable first */
  uint32_t metadata_size;
  const char *name;
  const tenon_function *functions;
  const tenon_variant *variants;
  const uint8_t *metadata;        /* a FlatBuffer of schemas/module.fbs */
  const tenon_gradient *gradient; /* null without gradients */
  /* Null until tenon_weights fills it in, in a copy of this struct, if they are in a file. */
  const void *weights;
  const tenon_weights_header *weights_header; /* that file's; null if the weights are embedded */
  int64_t weights_size;
  const struct tenon_device_program *device; /* null for the CPU */
  /* Of version 2. For each state of the model, where its first value is in the weights, or
   * TENON_NO_OFFSET for zeros. May be null if all start so. */
  const int64_t *state_offsets;
};

/* The body of a typed entry point: checks and runs a function on dense buffers. */
tenon_status tenon_call_dense(tenon_context *context, const tenon_module *module, int32_t function,
                              const int64_t *dims, void *const *buffers);

/* tenon_infer_outputs() and tenon_call() of any of the module's functions. */
tenon_status tenon_infer_function(tenon_context *context, int32_t function,
                                  const tenon_tensor *inputs, int32_t input_count,
                                  tenon_tensor *outputs, int32_t output_count);
tenon_status tenon_call_function(tenon_context *context, int32_t function,
                                 const tenon_tensor *inputs, int32_t input_count,
                                 const tenon_tensor *outputs, int32_t output_count);

#ifdef __cplusplus
}
#endif

#endif
