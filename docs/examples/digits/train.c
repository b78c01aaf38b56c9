/* Trains a small CNN on handwritten digits. `train STEP` stops after that step, and the next run
 * goes on from the checkpoint.
 *
 *   cmake -B build && cmake --build build      (trains once; needs onnx and scikit-learn)
 *   cd build && rm digits.checkpoint && ./train 100 && ./train */
#include "digits.h"
#include "samples.h"
#include "tenon/grad.h"

#include <string.h>

enum { BATCH = 32, STEPS = 600 };
static const char checkpoint[] = "digits.checkpoint";

static tenon_tape *tape;
static Samples training, held_out;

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

/* The batch and the learning rate follow from `step`, so a checkpoint holds all that is needed. */
static float train(tenon_model *model, int64_t step) {
  float images[BATCH][PIXELS];
  int64_t digits[BATCH];
  for (int row = 0; row < BATCH; ++row) {
    int64_t sample = (step * BATCH + row) % training.count;
    memcpy(images[row], training.images[sample], sizeof(images[row]));
    digits[row] = training.digits[sample];
  }
  tenon_adamw optimizer = TENON_ADAMW_INIT;
  optimizer.learning_rate = 0.01 * (1 - (double)step / STEPS);

  tenon_tape_reset(tape);
  tenon_tape_zero_gradients(tape);
  const int64_t shape[] = {BATCH, 1, 8, 8};
  tenon_variable inputs[] = {put(images, TENON_F32, 4, shape), put(digits, TENON_I64, 1, shape)};
  tenon_variable outputs[2]; /* the scores, and the loss */
  check(tenon_model_call(model, inputs, 2, outputs, 2));
  check(tenon_tape_backward(tape, &outputs[1], NULL, 1));
  check(tenon_clip_gradients(tape, NULL, 0, 1.0, NULL));
  check(tenon_adamw_step(tape, NULL, 0, &optimizer));
  return *get(outputs[1]);
}

static void evaluate(tenon_model *model) {
  const int64_t shape[] = {held_out.count, 1, 8, 8};
  tenon_variable images = put(held_out.images, TENON_F32, 4, shape), scores;
  tenon_tape_set_recording(tape, 0);
  check(tenon_model_call(model, &images, 1, &scores, 1));
  tenon_tape_set_recording(tape, 1);
  print_accuracy(&held_out, get(scores));
}

int main(int argc, char **argv) {
  int64_t step = 0, stop = argc > 1 ? atoi(argv[1]) : STEPS;
  read_samples("training.bin", &training);
  read_samples("held_out.bin", &held_out);

  tenon_model *model;
  check(tenon_tape_create(NULL, &tape));
  check(tenon_model_create(tape, &digits_module, NULL, &model));
  FILE *earlier = fopen(checkpoint, "rb");
  if (earlier) {
    fclose(earlier);
    check(tenon_checkpoint_load(tape, checkpoint, &step));
  }

  for (; step < stop && step < STEPS; ++step) {
    float loss = train(model, step);
    if (step % 10 == 0)
      printf("step %d: loss %.6g\n", (int)step, loss);
  }
  check(tenon_checkpoint_save(tape, checkpoint, step));
  evaluate(model);
  tenon_tape_destroy(tape);
  return 0;
}
