/* Goes on training a model with no operating system, heap or files.
 *
 * The input is a sector of flash that starts with a checkpoint. The output is the next checkpoint.
 */
#include "board.h"
#include "model.h"

#include <string.h>
#include <tenon/grad.h>

static char sector[2048];

static void *take(void *self, void *pointer, size_t size) {
  static char heap[128 << 10] __attribute__((aligned(TENON_ALIGNMENT)));
  static size_t used;
  (void)self;
  size = (size + TENON_ALIGNMENT - 1) / TENON_ALIGNMENT * TENON_ALIGNMENT;
  if (pointer || size > sizeof(heap) - used)
    return NULL;
  used += size;
  return heap + used - size;
}

int run_model(void) {
  static const float values[] = {1, -2};
  static const int64_t shape[] = {2};
  tenon_tensor input = tenon_tensor_view(values, TENON_F32, 1, shape);
  tenon_sgd optimizer = {0.125, 0.5, 0, 0};
  tenon_context_options options = TENON_CONTEXT_OPTIONS_INIT;
  tenon_tape *tape;
  tenon_model *model;
  tenon_variable x, y;
  int64_t position = 0;
  size_t size = 0;
  tenon_status status;

  board_read(sector, sizeof(sector));
  options.allocator.call = take;
  if ((status = tenon_tape_create(&options, &tape)))
    return status;
  if ((status = tenon_model_create(tape, &model_module, NULL, &model)) ||
      (status = tenon_checkpoint_load_memory(tape, sector, sizeof(sector), &position)) ||
      (status = tenon_variable_create(tape, &input, 0, &x)) ||
      (status = tenon_model_call(model, &x, 1, &y, 1)) ||
      (status = tenon_tape_backward(tape, &y, NULL, 1)) ||
      (status = tenon_sgd_step(tape, NULL, 0, &optimizer)) ||
      (status = tenon_checkpoint_size(tape, &size)) ||
      (status = tenon_checkpoint_save_memory(tape, sector, sizeof(sector), position))) {
    board_write(tenon_tape_error(tape), strlen(tenon_tape_error(tape)));
    return status;
  }
  board_write(sector, size);
  return TENON_OK;
}
