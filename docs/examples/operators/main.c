/* Calls a model with two operators of our own: one from an ONNX function, and one from median.c.
 *
 *   python prepare.py && cmake -B build && cmake --build build && build/smooth */
#include "model.h"

#include <stdio.h>

enum { SAMPLES = 7, KEPT = SAMPLES - 2 };

int main(void) {
  const float noisy[SAMPLES] = {0.1F, 0.2F, 9, 0.4F, 0.5F, -7, 0.7F};
  float smooth[KEPT];

  tenon_context *context;
  tenon_status status = tenon_context_create(&model_module, NULL, &context);
  if (status != TENON_OK) {
    fprintf(stderr, "%s\n", tenon_status_message(status));
    return 1;
  }
  status = model_run(context, 1, SAMPLES, noisy, smooth);
  if (status == TENON_OK) {
    for (int sample = 0; sample < KEPT; ++sample)
      printf("%.4f\n", smooth[sample]);
  } else {
    fprintf(stderr, "%s\n", tenon_context_error(context));
  }
  tenon_context_destroy(context);
  return status == TENON_OK ? 0 : 1;
}
