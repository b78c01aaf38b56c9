/* Fine-tunes a language model whose frozen weights have 4 bits, by training LoRA adapters. Each
 * step reads the next 512 tokens of a file, and the adapters end up in lora.checkpoint.
 *
 *   python prepare.py smollm2 --text letters.txt
 *   cmake -B build && cmake --build build && build/train tokens.bin 100 */
#include "lora.h"
#include "tenon/grad.h"

#include <stdio.h>
#include <stdlib.h>

enum { LENGTH = 512 };

static tenon_tape *tape;

static void check(tenon_status status) {
  if (status == TENON_OK)
    return;
  fprintf(stderr, "%s\n", tape ? tenon_tape_error(tape) : tenon_status_message(status));
  exit(1);
}

/* Reads a window and the token after it, from the start again if too few are left. */
static int read_window(FILE *file, int64_t tokens[LENGTH + 1]) {
  for (int attempt = 0; attempt < 2; ++attempt) {
    if (fread(tokens, sizeof *tokens, LENGTH + 1, file) == LENGTH + 1)
      return 1;
    rewind(file);
  }
  return 0;
}

static tenon_variable put(const int64_t *tokens) {
  const int64_t shape[] = {1, LENGTH};
  tenon_tensor value = tenon_tensor_view(tokens, TENON_I64, 2, shape);
  tenon_variable variable;
  check(tenon_variable_create(tape, &value, 0, &variable));
  return variable;
}

int main(int count, char **arguments) {
  int steps = count == 3 ? atoi(arguments[2]) : 0;
  if (steps < 1) {
    fprintf(stderr, "usage: %s TOKENS STEPS\n", arguments[0]);
    return 2;
  }
  FILE *file = fopen(arguments[1], "rb");
  if (!file) {
    perror(arguments[1]);
    return 1;
  }

  tenon_model *model;
  check(tenon_tape_create(NULL, &tape));
  check(tenon_model_create(tape, &lora_module, NULL, &model));
  tenon_adamw optimizer = TENON_ADAMW_INIT;
  for (int step = 0; step < steps; ++step) {
    int64_t tokens[LENGTH + 1];
    if (!read_window(file, tokens)) {
      fprintf(stderr, "%s has fewer than %d tokens\n", arguments[1], LENGTH + 1);
      return 1;
    }
    tenon_tape_reset(tape);
    tenon_tape_zero_gradients(tape);
    tenon_variable inputs[] = {put(tokens), put(tokens + 1)}, loss;
    check(tenon_model_call(model, inputs, 2, &loss, 1));
    check(tenon_tape_backward(tape, &loss, NULL, 1));
    check(tenon_clip_gradients(tape, NULL, 0, 1.0, NULL));
    check(tenon_adamw_step(tape, NULL, 0, &optimizer));

    tenon_tensor value;
    check(tenon_variable_value(tape, loss, &value));
    printf("step %d: loss %.6g\n", step, *(const float *)value.data);
    fflush(stdout);
  }
  check(tenon_checkpoint_save(tape, "lora.checkpoint", steps));
  tenon_tape_destroy(tape);
  fclose(file);
  return 0;
}
