/* For the C functions that a program defines as its own operators. C99; docs/own-operators.md is
 * the manual. Nothing here needs the runtime to be linked. */
#ifndef TENON_OPERATOR_H
#define TENON_OPERATOR_H

#include "tenon/tenon.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The name of every such function starts with this, so a model's file can call nothing else. */
#define TENON_OPERATOR_PREFIX "tenon_op_"

struct tenon_invocation;

/* One call of such a function. The tensors are in the order of the operator's declaration, and have
 * the types and shapes that it states. Each is dense and row-major, starts at `data`, which is
 * aligned to its elements, and lasts until the function returns. Later versions may add fields. */
typedef struct tenon_operator_call {
  const tenon_tensor *inputs; /* only to be read */
  /* To be filled. They start with any contents, and overlap neither an input nor each other. */
  const tenon_tensor *outputs;
  /* Those of the model's node, or their defaults. A text is a vector of u8 that ends in a zero. */
  const tenon_tensor *attributes;
  int32_t input_count;
  int32_t output_count;
  int32_t attribute_count;
  /* A function that fails may say why. The text must outlast the function, as a literal does. */
  const char *error;
  /* For tenon_operator_parallel(). */
  struct tenon_invocation *invocation;
  void (*launch)(struct tenon_invocation *invocation, tenon_task task, void *data, int64_t cycles);
} tenon_operator_call;

/* Any status but TENON_OK ends the model's call with TENON_OPERATOR_FAILED.
 *
 * The outputs must depend on the inputs and attributes alone: a call whose outputs are not needed
 * is left out, equal calls are made once, and a backward pass may repeat one. Contexts that are
 * used by several threads call the function at the same time. It must not throw.
 *
 * The function for a gradient has the same attributes. Its inputs are the operator's inputs, then
 * its outputs, then the gradient of each output. Its outputs are the gradient of each input. The
 * gradient of a tensor that is not of floats is an empty vector. */
typedef tenon_status tenon_operator(tenon_operator_call *call);

/* Calls `task` once for each part in [0, parts), on the context's threads, and returns when all are
 * done. `cycles` is about what one thread would take for all of it, and decides `parts`. */
static inline void tenon_operator_parallel(const tenon_operator_call *call, tenon_task task,
                                           void *data, int64_t cycles) {
  call->launch(call->invocation, task, data, cycles);
}

#ifdef __cplusplus
}
#endif

#endif
