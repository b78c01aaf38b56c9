/* Trains on the microcontroller: learns the offset of a sensor that lies flat, and so must read 1 g
 * downwards. Build it as main.c says, and run build/calibrate. */
#include "board.h"
#include "learner.h"

#include <tenon/grad.h>

/* The tape reuses its memory from step to step, so a pool that takes nothing back will do. */
static void *take(void *self, void *pointer, size_t size) {
  static _Alignas(TENON_ALIGNMENT) char pool[24 << 10];
  static size_t used;
  (void)self;
  if (pointer || size > sizeof(pool) - used)
    return NULL;
  void *piece = pool + used;
  used += (size + TENON_ALIGNMENT - 1) / TENON_ALIGNMENT * TENON_ALIGNMENT;
  return piece;
}

static tenon_status step(tenon_tape *tape, tenon_model *model) {
  static const float reading[] = {-16, 8, 240}, flat[] = {0, 0, 1000};
  static const int64_t shape[] = {1, 3};
  const tenon_tensor values[] = {tenon_tensor_view(reading, TENON_F32, 2, shape),
                                 tenon_tensor_view(flat, TENON_F32, 2, shape)};
  const tenon_sgd optimizer = {.learning_rate = 0.5};
  tenon_variable inputs[2], outputs[2]; /* the force, and the loss */
  tenon_tape_reset(tape);
  tenon_tape_zero_gradients(tape);
  tenon_status status = TENON_OK;
  for (int i = 0; i < 2 && !status; ++i)
    status = tenon_variable_create(tape, &values[i], 0, &inputs[i]);
  if (!status)
    status = tenon_model_call(model, inputs, 2, outputs, 2);
  if (!status)
    status = tenon_tape_backward(tape, &outputs[1], NULL, 1);
  return status ? status : tenon_sgd_step(tape, NULL, 0, &optimizer);
}

int main(void) {
  tenon_context_options options = TENON_CONTEXT_OPTIONS_INIT;
  options.allocator.call = take;
  tenon_tape *tape;
  tenon_model *model;
  tenon_variable offset;
  tenon_tensor value;

  tenon_status status = tenon_tape_create_with_allocator(&options, &tape);
  if (!status)
    status = tenon_model_create(tape, &learner_module, NULL, &model);
  for (int i = 0; i < 40 && !status; ++i)
    status = step(tape, model);
  if (!status)
    status = tenon_model_parameter(model, "offset", &offset);
  if (!status)
    status = tenon_variable_value(tape, offset, &value);
  if (!status)
    board_print_numbers("offset", value.data, 3);
  return status;
}
