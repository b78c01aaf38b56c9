/* A training step as a product would write it. With SEQUENCE, the model is only the loss, and a
 * cell is stepped through the tape to make its input. */
#include "model.h"
#include "tenon/grad.h"
#ifdef SEQUENCE
#include "cell.h"
#endif

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TENSORS = 4, MAX_STEPS = 64 };

static tenon_tape *tape;
static tenon_model *model, *trained;
static tenon_adamw optimizer = TENON_ADAMW_INIT;
static tenon_tensor batch[MAX_TENSORS]; /* the inputs, and then the target */
static int batch_count;

static void check(tenon_status status) {
  if (status == TENON_OK)
    return;
  fprintf(stderr, "%s: %s\n", tenon_status_message(status), tenon_tape_error(tape));
  exit(1);
}

void start(int threads, double learning_rate) {
  tenon_thread_pool *pool;
  check(tenon_thread_pool_create(threads, NULL, &pool));
  tenon_context_options options = TENON_CONTEXT_OPTIONS_INIT;
  options.executor = tenon_thread_pool_executor(pool);
  check(tenon_tape_create(&options, &tape));
  check(tenon_model_create(tape, &model_module, NULL, &model));
  trained = model;
#ifdef SEQUENCE
  check(tenon_model_create(tape, &cell_module, NULL, &trained));
#endif
  optimizer.learning_rate = learning_rate;
}

void add_to_batch(const void *data, tenon_dtype dtype, int rank, const int64_t *shape) {
  tenon_tensor *tensor = &batch[batch_count++];
  *tensor = tenon_tensor_view(NULL, dtype, rank, shape);
  check(tenon_tensor_allocate(tensor, NULL));
  memcpy(tensor->data, data, tenon_tensor_size(tensor));
}

float step(void) {
  tenon_tape_reset(tape);
  tenon_tape_zero_gradients(tape);
  tenon_variable inputs[MAX_TENSORS], outputs[MAX_TENSORS];
  for (int index = 0; index < batch_count; ++index)
    check(tenon_variable_create(tape, &batch[index], TENON_BORROW, &inputs[index]));

#ifdef SEQUENCE
  tenon_variable steps[MAX_STEPS];
  int32_t length = (int32_t)batch[0].shape[0];
  check(tenon_unstack(tape, inputs[0], 0, steps, length));
  for (int index = 0; index < length; ++index) {
    inputs[0] = steps[index];
    check(tenon_model_call(trained, inputs, 3, inputs + 1, 2));
    steps[index] = inputs[1];
  }
  check(tenon_stack(tape, steps, length, 0, &inputs[0]));
  inputs[1] = inputs[3];
#endif

  int32_t last = tenon_module_output_count(&model_module);
  check(tenon_model_call(model, inputs, tenon_module_input_count(&model_module) + 1, outputs,
                         last + 1));
  check(tenon_tape_backward(tape, &outputs[last], NULL, 1));
  check(tenon_adamw_step(tape, NULL, 0, &optimizer));
  tenon_tensor loss;
  check(tenon_variable_value(tape, outputs[last], &loss));
  return *(const float *)loss.data;
}

void read_gradient(const char *name, void *data) {
  tenon_variable parameter;
  tenon_tensor gradient;
  check(tenon_model_parameter(trained, name, &parameter));
  check(tenon_variable_gradient(tape, parameter, &gradient));
  memcpy(data, gradient.data, tenon_tensor_size(&gradient));
}
