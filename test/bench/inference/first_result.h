/* Between first_result.c and an engine. */
#ifndef FIRST_RESULT_H
#define FIRST_RESULT_H

#include <stddef.h>
#include <stdint.h>

typedef struct Tensor {
  const char *name;
  int onnx_type;
  size_t size; /* in bytes */
  size_t rank;
  int64_t shape[8];
} Tensor;

/* MODEL_FILE, INPUT_FILE, INPUT_COUNT, OUTPUT_COUNT and TENSORS: the inputs, then the outputs. */
#include "problem.h"

/* Gives the first output, or null on failure. Nothing is freed. */
const void *compute(void *const *inputs);

#endif
