/* The functions that median.json declares: a running median along the last axis, and its gradient.
 */
#include <string.h>
#include <tenon/operator.h>

static int64_t count_rows(const tenon_tensor *tensor) {
  int64_t rows = 1;
  for (int32_t axis = 0; axis < tensor->rank - 1; ++axis)
    rows *= tensor->shape[axis];
  return rows;
}

/* The position of the element that a stable sort would put in the middle. */
static int64_t find_median(const float *values, int64_t count) {
  for (int64_t candidate = 0; candidate < count; ++candidate) {
    int64_t before = 0;
    for (int64_t other = 0; other < count; ++other)
      before += other < candidate ? values[other] <= values[candidate]
                                  : values[other] < values[candidate];
    if (before == count / 2)
      return candidate;
  }
  return 0; /* there is a NaN */
}

tenon_status tenon_op_median(tenon_operator_call *call) {
  const tenon_tensor *input = &call->inputs[0];
  const float *x = input->data;
  float *y = call->outputs[0].data;
  int64_t window = *(const int64_t *)call->attributes[0].data;
  if (window < 1 || window % 2 == 0) {
    call->error = "the window must be odd";
    return TENON_INVALID_ARGUMENT;
  }
  int64_t rows = count_rows(input), length = input->shape[input->rank - 1];
  for (int64_t row = 0; row < rows; ++row, x += length)
    for (int64_t start = 0; start + window <= length; ++start)
      *y++ = x[start + find_median(x + start, window)];
  return TENON_OK;
}

/* The inputs are x, y and the gradient of y. Each median passes that on to the element that it was.
 */
tenon_status tenon_op_median_gradient(tenon_operator_call *call) {
  const tenon_tensor *input = &call->inputs[0];
  const float *x = input->data, *dy = call->inputs[2].data;
  float *dx = call->outputs[0].data;
  int64_t window = *(const int64_t *)call->attributes[0].data;
  int64_t rows = count_rows(input), length = input->shape[input->rank - 1];
  for (int64_t row = 0; row < rows; ++row, x += length, dx += length) {
    memset(dx, 0, (size_t)length * sizeof(float));
    for (int64_t start = 0; start + window <= length; ++start)
      dx[start + find_median(x + start, window)] += *dy++;
  }
  return TENON_OK;
}
