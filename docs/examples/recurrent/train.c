/* Teaches a recurrent cell the parity of the bits that it has seen so far. The loop over time is
 * plain C, so each batch may have its own length, and the tape carries gradients back through it.
 *
 *   cmake -B build && cmake --build build && build/train */
#include "cell.h"
#include "head.h"
#include "tenon/grad.h"

#include <stdio.h>
#include <stdlib.h>

enum { BATCH = 32, WIDTH = 16, STEPS = 800, MAX_TRAINING_LENGTH = 16, TEST_LENGTH = 100 };

static tenon_tape *tape;
static tenon_model *cell, *head;

/* Row `time * BATCH + sequence` of each. */
static float bits[TEST_LENGTH * BATCH];
static int64_t parities[TEST_LENGTH * BATCH];

static void check(tenon_status status) {
  if (status == TENON_OK)
    return;
  fprintf(stderr, "%s\n", tape ? tenon_tape_error(tape) : tenon_status_message(status));
  exit(1);
}

static tenon_variable put(const void *data, tenon_dtype dtype, int32_t rank, const int64_t *shape) {
  tenon_tensor value = tenon_tensor_view(data, dtype, rank, shape);
  tenon_variable variable;
  check(tenon_variable_create(tape, &value, 0, &variable));
  return variable;
}

static const float *get(tenon_variable variable) {
  tenon_tensor value;
  check(tenon_variable_value(tape, variable, &value));
  return value.data;
}

/* Unlike rand(), the same on every system. */
static int draw_below(int limit) {
  static uint64_t seed = 1;
  seed = seed * 6364136223846793005u + 1;
  return (int)(seed >> 33) % limit;
}

/* Runs both models on a new batch, and gives the scores and the loss. */
static void run_batch(int length, tenon_variable outputs[2]) {
  for (int row = 0; row < length * BATCH; ++row) {
    int bit = draw_below(2);
    bits[row] = bit ? 1 : -1;
    parities[row] = bit ^ (row < BATCH ? 0 : parities[row - BATCH]);
  }
  static const float zeros[BATCH * WIDTH];
  const int64_t bits_shape[] = {length * BATCH, 1}, state_shape[] = {BATCH, WIDTH};

  tenon_tape_reset(tape);
  tenon_variable pieces[TEST_LENGTH], states[TEST_LENGTH];
  tenon_variable state = put(zeros, TENON_F32, 2, state_shape);
  check(tenon_split(tape, put(bits, TENON_F32, 2, bits_shape), 0, NULL, pieces, length));
  for (int time = 0; time < length; ++time) {
    tenon_variable inputs[] = {pieces[time], state};
    check(tenon_model_call(cell, inputs, 2, &state, 1));
    states[time] = state;
  }
  tenon_variable inputs[2];
  check(tenon_concat(tape, states, length, 0, &inputs[0]));
  inputs[1] = put(parities, TENON_I64, 1, bits_shape);
  check(tenon_model_call(head, inputs, 2, outputs, 2));
}

int main(void) {
  check(tenon_tape_create(NULL, &tape));
  check(tenon_model_create(tape, &cell_module, NULL, &cell));
  check(tenon_model_create(tape, &head_module, NULL, &head));
  tenon_sgd optimizer = TENON_SGD_INIT;
  optimizer.learning_rate = 0.2;
  optimizer.momentum = 0.9;

  tenon_variable outputs[2];
  for (int step = 0; step < STEPS; ++step) {
    int length = 1 + draw_below(MAX_TRAINING_LENGTH);
    run_batch(length, outputs);
    tenon_tape_zero_gradients(tape);
    check(tenon_tape_backward(tape, &outputs[1], NULL, 1));
    check(tenon_clip_gradients(tape, NULL, 0, 1.0, NULL));
    check(tenon_sgd_step(tape, NULL, 0, &optimizer));
    if (step % 50 == 0)
      printf("step %d: length %d, loss %.4g\n", step, length, *get(outputs[1]));
  }

  tenon_tape_set_recording(tape, 0);
  run_batch(TEST_LENGTH, outputs);
  const float *scores = get(outputs[0]);
  int right = 0;
  for (int row = 0; row < TEST_LENGTH * BATCH; ++row)
    right += (scores[2 * row + 1] > scores[2 * row]) == parities[row];
  printf("accuracy at length %d: %.2f%%\n", TEST_LENGTH, 100.0 * right / (TEST_LENGTH * BATCH));
  tenon_tape_destroy(tape);
  return 0;
}
