/* An output that lives in the context. */
#include "repeat.h"

int main(void) {
  const int64_t count = 3;
  tenon_context *context;
  tenon_tensor y;
  if (tenon_module_output(&repeat_module, REPEAT_Y_INDEX)->shape[0] != TENON_UNBOUNDED ||
      tenon_context_create(&repeat_module, NULL, &context) != TENON_OK)
    return 1;
  int works = repeat_run(context, &count) == TENON_OK &&
              tenon_context_get_output(context, REPEAT_Y_INDEX, &y) == TENON_OK &&
              y.shape[0] == 3 && ((const int64_t *)y.data)[2] == 3;
  tenon_context_destroy(context);
  return !works;
}
