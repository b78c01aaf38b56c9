/* Goes on training a model with no operating system and no files.
 *
 * The input is a sector of flash that starts with a checkpoint. The output is the next checkpoint.
 */
#include "board.h"
#include "model.h"

#include <stdlib.h>
#include <string.h>
#include <tenon/grad.h>

static char sector[2048], heap[128 << 10];

void *malloc(size_t size) {
  static size_t used;
  if (size > sizeof(heap) - used)
    return NULL;
  used += size;
  return heap + used - size;
}

void free(void *pointer) { (void)pointer; }

int run_model(void) {
  static const float values[] = {1, -2};
  static const int64_t shape[] = {2};
  tenon_tensor input = tenon_tensor_view(values, TENON_F32, 1, shape);
  tenon_sgd optimizer = {0.125, 0.5, 0, 0};
  tenon_tape *tape;
  tenon_model *model;
  tenon_variable x, y;
  int64_t position = 0;
  size_t size = 0;
  tenon_status status;

  board_read(sector, sizeof(sector));
  if ((status = tenon_tape_create(NULL, &tape)))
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
