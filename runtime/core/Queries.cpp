// What a caller may ask about shapes and sizes, before a call and after it.
#include "runtime/core/Shapes.h"

using namespace tenon::runtime;

tenon_status tenon_context_measure(tenon_context *context, const int64_t *dims,
                                   int64_t *workspace_size, tenon_tensor *outputs,
                                   int32_t output_count) {
  if (!enter(context))
    return TENON_INVALID_ARGUMENT;
  if (tenon_status status = measureForCaller(*context, context->model(), dims))
    return status;
  if (workspace_size)
    *workspace_size = context->workspaceSize;
  return outputs ? describeOutputs(*context, context->model(), outputs, output_count)
                 : tenon_status{TENON_OK};
}

tenon_status tenon_context_measure_saved(tenon_context *context, const int64_t *dims,
                                         int64_t *size) {
  if (!enter(context))
    return TENON_INVALID_ARGUMENT;
  if (!size)
    return context->fail(TENON_INVALID_ARGUMENT, "the pointer for the size is null");
  if (!context->module->gradient)
    return context->fail(TENON_NO_GRADIENT,
                         "module \"{0}\" has no gradients; compile it with --grad",
                         {context->module->name});
  const tenon_function &forward = context->module->functions[TENON_FUNCTION_FORWARD];
  if (tenon_status status = measureForCaller(*context, forward, dims))
    return status;
  *size = context->operands[operandCount(forward) - 1].size;
  return TENON_OK;
}

tenon_status tenon_infer_function(tenon_context *context, int32_t function,
                                  const tenon_tensor *inputs, int32_t input_count,
                                  tenon_tensor *outputs, int32_t output_count) {
  if (tenon_status status = enterFunction(context, function))
    return status;
  const tenon_function &callee = context->module->functions[function];
  tenon_status status = bindInputs(*context, callee, inputs, input_count);
  return status ? status : describeOutputs(*context, callee, outputs, output_count);
}

tenon_status tenon_infer_outputs(tenon_context *context, const tenon_tensor *inputs,
                                 int32_t input_count, tenon_tensor *outputs, int32_t output_count) {
  return tenon_infer_function(context, TENON_FUNCTION_MODEL, inputs, input_count, outputs,
                              output_count);
}

tenon_status tenon_context_output_shape(tenon_context *context, int32_t index, int64_t *shape) {
  if (!enter(context))
    return TENON_INVALID_ARGUMENT;
  // The outputs of the functions forward and evaluate start with the model's.
  int64_t role = context->completed ? context->completed - &context->model() : 0;
  const tenon_function &function =
      context->module->functions[role == TENON_FUNCTION_BACKWARD ? 0 : role];
  int32_t count = function.output_count - (role == TENON_FUNCTION_FORWARD);
  if (tenon_status status = checkItem(*context, "output", index, count, shape))
    return status;
  if (context->completed != &function)
    return context->fail(TENON_STALE, "the shape of an output is known only after a call that "
                                      "succeeded, until other dimensions are measured");
  const tenon_tensor_info *outputs = function.tensors + function.input_count;
  std::copy_n(findRealExtents(*context) + countAxes(outputs, index), outputs[index].rank, shape);
  return TENON_OK;
}

tenon_status tenon_context_get_output(tenon_context *context, int32_t index, tenon_tensor *view) {
  if (tenon_status status =
          tenon_context_output_shape(context, index, view ? view->shape : nullptr))
    return status;
  const tenon_function &function = *context->completed;
  int32_t position = function.input_count + index;
  const tenon_tensor_info &info = function.tensors[position];
  if (std::count(info.shape, info.shape + info.rank, TENON_UNBOUNDED) == 0)
    return context->fail(TENON_INVALID_ARGUMENT,
                         "{0} has a bound, and so is in the caller's buffer",
                         {TensorName{&function, position}});
  *view = tenon_tensor_view(context->buffers[position], info.dtype, info.rank, view->shape);
  return TENON_OK;
}
