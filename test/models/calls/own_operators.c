/* The C functions that test_own_operators.py declares. */
#include <string.h>
#include <tenon/operator.h>

/* The number of elements, or -1 unless the view is dense as promised. */
static int64_t count(const tenon_tensor *tensor) {
  int64_t elements = 1;
  for (int32_t axis = tensor->rank - 1; axis >= 0; elements *= tensor->shape[axis--])
    if (tensor->strides[axis] != elements)
      return -1;
  return tensor->offset == 0 ? elements : -1;
}

/* Two results, each with a dependence on the order of the elements: x * x reversed, and x + y. */
tenon_status tenon_op_mix(tenon_operator_call *call) {
  const float *x = call->inputs[0].data, *y = call->inputs[1].data;
  float *reversed = call->outputs[0].data, *sum = call->outputs[1].data;
  int64_t size = count(&call->inputs[0]);
  if (size < 0 || count(&call->inputs[1]) != size || count(&call->outputs[1]) != size)
    return TENON_SHAPE_MISMATCH;
  for (int64_t index = 0; index < size; ++index) {
    reversed[size - 1 - index] = x[index] * x[index];
    sum[index] = x[index] + y[index];
  }
  return TENON_OK;
}

tenon_status tenon_op_mix_gradient(tenon_operator_call *call) {
  const float *x = call->inputs[0].data;
  const float *reversed = call->inputs[4].data, *sum = call->inputs[5].data;
  float *dx = call->outputs[0].data, *dy = call->outputs[1].data;
  int64_t size = count(&call->inputs[0]);
  for (int64_t index = 0; index < size; ++index) {
    dx[index] = 2 * x[index] * reversed[size - 1 - index] + sum[index];
    dy[index] = sum[index];
  }
  return TENON_OK;
}

/* Rolls each row by its own shift and scales it. The second output is where its first element went.
 */
tenon_status tenon_op_roll(tenon_operator_call *call) {
  const float *x = call->inputs[0].data, scale = *(const float *)call->attributes[0].data;
  const int32_t *shifts = call->inputs[1].data;
  float *y = call->outputs[0].data;
  int64_t *places = call->outputs[1].data, width = call->inputs[0].shape[1];
  for (int64_t row = 0; row < call->inputs[0].shape[0]; ++row) {
    if (shifts[row] < 0) {
      call->error = shifts[row] == -1 ? "a shift is {negative}" : NULL;
      return shifts[row];
    }
    places[row] = shifts[row] % width;
    for (int64_t column = 0; column < width; ++column)
      y[row * width + (column + places[row]) % width] = scale * x[row * width + column];
  }
  return TENON_OK;
}

tenon_status tenon_op_roll_gradient(tenon_operator_call *call) {
  const float *dy = call->inputs[4].data, scale = *(const float *)call->attributes[0].data;
  const int64_t *places = call->inputs[3].data, width = call->inputs[0].shape[1];
  float *dx = call->outputs[0].data;
  if (call->input_count != 6 || call->output_count != 2 || count(&call->inputs[5]) != 0 ||
      count(&call->outputs[1]) != 0)
    return TENON_SHAPE_MISMATCH;
  for (int64_t row = 0; row < call->inputs[0].shape[0]; ++row)
    for (int64_t column = 0; column < width; ++column)
      dx[row * width + column] = scale * dy[row * width + (column + places[row]) % width];
  return TENON_OK;
}

/* Copies each input and then each attribute to an output of the same type. */
tenon_status tenon_op_echo(tenon_operator_call *call) {
  const size_t sizes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};
  for (int32_t index = 0; index < call->output_count; ++index) {
    const tenon_tensor *to = &call->outputs[index];
    const tenon_tensor *from = index < call->input_count
                                   ? &call->inputs[index]
                                   : &call->attributes[index - call->input_count];
    if (from->dtype != to->dtype || count(from) != count(to))
      return TENON_TYPE_MISMATCH;
    if (count(to) > 0)
      memcpy(to->data, from->data, (size_t)count(to) * sizes[to->dtype]);
  }
  return TENON_OK;
}

static void mark_part(void *data, int32_t part, int32_t parts) {
  const tenon_tensor *output = data;
  for (int64_t index = part; index < count(output); index += parts)
    ((float *)output->data)[index] = (float)parts;
}

/* Fills its output with the number of parts that the work was cut into. */
tenon_status tenon_op_parts(tenon_operator_call *call) {
  tenon_operator_parallel(call, mark_part, (void *)call->outputs, 100000000);
  return TENON_OK;
}
