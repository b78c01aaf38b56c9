/* A client of what release 0.2 adds for operators in C. own.onnx is y = Scale<by = 3>(x). */
#include "scaled.h"

#include <string.h>

static void scale_part(void *data, int32_t part, int32_t parts) {
  const tenon_operator_call *call = data;
  const float *x = call->inputs[0].data, *by = call->attributes[0].data;
  float *y = call->outputs[0].data;
  for (int64_t index = part; index < call->inputs[0].shape[0]; index += parts)
    y[index] = x[index] * *by;
}

tenon_status tenon_op_scale(tenon_operator_call *call) {
  if (call->input_count != 1 || call->output_count != 1 || call->attribute_count != 1 ||
      call->inputs[0].shape[0] == 0) {
    call->error = "nothing to scale";
    return TENON_INVALID_ARGUMENT;
  }
  tenon_operator_parallel(call, scale_part, call, call->inputs[0].shape[0]);
  return TENON_OK;
}

int main(void) {
  tenon_operator *function = tenon_op_scale;
  const struct tenon_invocation *opaque = NULL;
  const float x[2] = {1, 2};
  float y[2];
  tenon_context *context;
  (void)function;
  (void)opaque;
  if (tenon_context_create(&scaled_module, NULL, &context) != TENON_OK)
    return 1;
  int works = scaled_run(context, 2, x, y) == TENON_OK && y[0] == 3 && y[1] == 6 &&
              scaled_run(context, 0, x, y) == TENON_OPERATOR_FAILED &&
              strstr(tenon_context_error(context), TENON_OPERATOR_PREFIX "scale") &&
              strcmp(TENON_OPERATOR_PREFIX, "tenon_op_") == 0 &&
              strstr(tenon_context_error(context), "nothing to scale");
  tenon_context_destroy(context);
  return !works;
}
