/* An output that is a slice, beside states of f16. */
#include "last.h"

int main(void) {
  const float x[2] = {1, 2};
  float y = 0;
  tenon_context *context;
  tenon_tensor past;
  if (LAST_PAST_DTYPE != TENON_F16 ||
      tenon_context_create(&last_module, NULL, &context) != TENON_OK)
    return 1;
  int works = last_run(context, x, &y) == TENON_OK && last_run(context, x, &y) == TENON_OK &&
              y == 4 && tenon_context_get_state(context, LAST_PAST_INDEX, &past) == TENON_OK &&
              past.dtype == TENON_F16 && past.shape[0] == 4;
  tenon_context_destroy(context);
  return !works;
}
