/* `compute` with a compiled model. */
#include "first_result.h"
#include "model.h"

const void *compute(void *const *data) {
  tenon_tensor inputs[INPUT_COUNT], outputs[OUTPUT_COUNT];
  for (int input = 0; input < INPUT_COUNT; ++input) {
    const tenon_tensor_info *info = tenon_module_input(&model_module, input);
    inputs[input] = tenon_tensor_view(data[input], info->dtype, info->rank, TENSORS[input].shape);
  }
  tenon_context *context;
  if (tenon_context_create(&model_module, NULL, &context) ||
      tenon_infer_outputs(context, inputs, INPUT_COUNT, outputs, OUTPUT_COUNT))
    return NULL;
  for (int output = 0; output < OUTPUT_COUNT; ++output)
    if (tenon_tensor_allocate(&outputs[output], NULL))
      return NULL;
  return tenon_call(context, inputs, INPUT_COUNT, outputs, OUTPUT_COUNT) ? NULL : outputs[0].data;
}
