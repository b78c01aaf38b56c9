/* Runs the trained CNN as an ordinary model, with no tape and no checkpoint at run time.
 *
 *   cmake -B build && cmake --build build && cd build && ./classify */
#include "samples.h"
#include "trained.h"

static Samples held_out;
static float scores[MAX_SAMPLES * CLASSES];

int main(void) {
  read_samples("held_out.bin", &held_out);
  tenon_context *context;
  tenon_status status = tenon_context_create(&trained_module, NULL, &context);
  if (status != TENON_OK) {
    fprintf(stderr, "%s\n", tenon_status_message(status));
    return 1;
  }
  status = trained_run(context, held_out.count, held_out.images[0], scores);
  if (status == TENON_OK)
    print_accuracy(&held_out, scores);
  else
    fprintf(stderr, "%s\n", tenon_context_error(context));
  tenon_context_destroy(context);
  return status == TENON_OK ? 0 : 1;
}
