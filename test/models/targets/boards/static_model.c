/* Calls a compiled model with no operating system, heap or threads.
 *
 * The build defines DIMS, INPUT_SIZES and ARGUMENTS for the model (see call_model.c), and ROOM as
 * enough bytes for its tensors. With FLASH, the weights file is at that address. */
#include "board.h"
#include "model.h"

#include <string.h>

#ifndef MODEL_WORKSPACE_SIZE
#define MODEL_WORKSPACE_SIZE (128 << 10)
#endif

enum { MAX_COUNT = 32 };

static char memory[MODEL_CONTEXT_SIZE + MODEL_WORKSPACE_SIZE];
static int64_t tensors[ROOM / 8 + MAX_COUNT];
static tenon_tensor outputs[MAX_COUNT];

static void *take(int64_t size) {
  static int64_t *next = tensors;
  void *piece = next;
  next += (size + 7) / 8;
  return piece;
}

static int fail(tenon_status status, const char *message) {
  board_write(message, strlen(message));
  return status;
}

int run_model(void) {
  static const int64_t dims[] = {DIMS}, input_sizes[] = {INPUT_SIZES};
  const tenon_module *module = &model_module;
  tenon_status status;
#ifdef FLASH
  static tenon_weights weights;
  if ((status = tenon_weights_attach(&weights, module, (const void *)FLASH, 1 << 20)) ||
      (status = tenon_weights_verify(&weights)))
    return fail(status, weights.error);
  module = weights.module;
#endif
  tenon_context *context;
  if ((status = tenon_context_create_in(module, NULL, memory, sizeof(memory), &context)))
    return fail(status, tenon_status_message(status));

  int input_count = tenon_module_input_count(module);
  int output_count = tenon_module_output_count(module);
  void *buffers[2 * MAX_COUNT];
  if ((status = tenon_context_measure(context, dims, NULL, outputs, output_count)))
    return fail(status, tenon_context_error(context));
  for (int i = 0; i < input_count; ++i)
    board_read(buffers[i] = take(input_sizes[i]), (size_t)input_sizes[i]);
  for (int i = 0; i < output_count; ++i)
    buffers[input_count + i] = take(tenon_tensor_size(&outputs[i]));

  if ((status = model_run(context, ARGUMENTS)))
    return fail(status, tenon_context_error(context));
  for (int i = 0; i < output_count; ++i)
    board_write(buffers[input_count + i], (size_t)tenon_tensor_size(&outputs[i]));
  tenon_context_destroy(context);
  return TENON_OK;
}
