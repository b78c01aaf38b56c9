/* A program against grad.h and the gradient functions of a generated header, of release 0.1.
 * Usage: training FILE_TO_WRITE */
#include "affine.h"
#include "check.h"

#include <tenon/grad.h>

/* The model gives {11, 22, 19, 32} for these points, so its errors are {1, 2, -1, 2}. */
static const float points[] = {1, 0, 0, 1, 1, 1}, wanted[] = {10, 20, 20, 30};
static const int64_t points_shape[] = {2, 3}, wanted_shape[] = {2, 2};

static void check_passes(void) {
  tenon_context *context;
  CHECK_OK(tenon_context_create(&affine_module, NULL, &context));
  int64_t size;
  CHECK_OK(tenon_context_measure_saved(context, points_shape, &size));
  CHECK(size == affine_saved_size(2) && affine_target_count(2) == 4);
  uint8_t *saved = malloc((size_t)size + 1);

  const float w[AFFINE_W_COUNT] = {1, 2, 3, 4, 5, 6}, b[AFFINE_B_COUNT] = {10, 20}, one = 1;
  float y[4], loss, grad_points[6], grad_w[6], grad_b[2];
  CHECK_OK(affine_forward(context, 2, points, wanted, w, b, y, &loss, saved));
  CHECK_FLOATS(&loss, 2.5f);
  CHECK_OK(
      affine_backward(context, 2, points, wanted, w, b, &one, saved, grad_points, grad_w, grad_b));
  CHECK_FLOATS(grad_points, 2.5f, 5.5f, 8.5f, 1.5f, 2.5f, 3.5f);
  CHECK_FLOATS(grad_w, 0, 2, -0.5f, 1, -0.5f, 1);
  CHECK_FLOATS(grad_b, 0, 2);
  free(saved);
  tenon_context_destroy(context);
}

static const void *value_of(tenon_tape *tape, tenon_variable variable) {
  tenon_tensor value;
  CHECK_OK(tenon_variable_value(tape, variable, &value));
  return value.data;
}

static const void *gradient_of(tenon_tape *tape, tenon_variable variable) {
  tenon_tensor gradient;
  CHECK_OK(tenon_variable_gradient(tape, variable, &gradient));
  return gradient.data;
}

/* Gives the loss, and in `input` the variable of the points. */
static tenon_variable call(tenon_tape *tape, tenon_model *model, tenon_variable *input) {
  const tenon_tensor x = tenon_tensor_view(points, TENON_F32, 2, points_shape);
  const tenon_tensor target = tenon_tensor_view(wanted, TENON_F32, 2, wanted_shape);
  tenon_variable inputs[2], outputs[2];
  CHECK_OK(tenon_variable_create(tape, &x, TENON_NEEDS_GRADIENT, &inputs[0]));
  CHECK_OK(tenon_variable_create(tape, &target, TENON_BORROW, &inputs[1]));
  CHECK_OK(tenon_model_call(model, inputs, 2, outputs, 2));
  *input = inputs[0];
  return outputs[1];
}

static void check_training(const char *path) {
  tenon_tape *tape;
  tenon_model *model;
  tenon_variable b, x;
  CHECK_OK(tenon_tape_create(NULL, &tape));
  CHECK_OK(tenon_model_create(tape, &affine_module, NULL, &model));
  CHECK_OK(tenon_model_parameter(model, "b", &b));
  CHECK(tenon_tape_parameter_count(tape) == 2);
  const tenon_parameter_info *info = tenon_tape_parameter(tape, 1);
  CHECK(info->variable.id == b.id);
  CHECK_TEXT(info->scope, "affine");
  CHECK_TEXT(info->name, "b");

  tenon_variable loss = call(tape, model, &x);
  CHECK_OK(tenon_tape_backward(tape, &loss, NULL, 1));
  CHECK_FLOATS(gradient_of(tape, x), 2.5f, 5.5f, 8.5f, 1.5f, 2.5f, 3.5f);
  double norm;
  CHECK_OK(tenon_clip_gradients(tape, &b, 1, 1, &norm));
  CHECK(norm > 1.999 && norm < 2.001);
  CHECK_FLOATS(gradient_of(tape, b), 0, 1);

  tenon_sgd sgd = TENON_SGD_INIT;
  CHECK(sgd.learning_rate == 1e-3 && !sgd.momentum && !sgd.weight_decay && !sgd.nesterov);
  sgd.learning_rate = 0.5;
  CHECK_OK(tenon_sgd_step(tape, &b, 1, &sgd));
  CHECK_FLOATS(value_of(tape, b), 10, 19.5f);
  CHECK_OK(tenon_checkpoint_save(tape, path, 7));

  tenon_adamw adamw = TENON_ADAMW_INIT;
  CHECK(adamw.beta1 == 0.9 && adamw.beta2 == 0.999 && adamw.epsilon == 1e-8);
  CHECK(adamw.learning_rate == 1e-3 && adamw.weight_decay == 1e-2);
  adamw.learning_rate = 1;
  CHECK_OK(tenon_adamw_step(tape, NULL, 0, &adamw));
  CHECK_FLOATS((const float *)value_of(tape, b) + 1, 19.5f * 0.99f - 1);
  int64_t position;
  CHECK_OK(tenon_checkpoint_load(tape, path, &position));
  CHECK(position == 7);
  CHECK_FLOATS(value_of(tape, b), 10, 19.5f);

  tenon_tape_zero_gradients(tape);
  tenon_tape_reset(tape);
  CHECK(tenon_tape_backward(tape, &loss, NULL, 1) == TENON_STALE && *tenon_tape_error(tape));
  tenon_tape_set_recording(tape, 0);
  loss = call(tape, model, &x);
  CHECK(tenon_tape_backward(tape, &loss, NULL, 1) == TENON_NO_GRADIENT);
  tenon_tape_destroy(tape);
}

static void check_joins(void) {
  const float zeros[6] = {0};
  const tenon_tensor initial = tenon_tensor_view(zeros, TENON_F32, 2, points_shape);
  const tenon_tensor value = tenon_tensor_view(points, TENON_F32, 2, points_shape);
  const int64_t sizes[] = {1, 2};
  tenon_tape *tape;
  tenon_variable parameter, pieces[2], whole, row;
  CHECK_OK(tenon_tape_create(NULL, &tape));
  CHECK_OK(tenon_parameter_create(tape, "points", &initial, &parameter));
  CHECK_OK(tenon_parameter_assign(tape, parameter, &value));
  CHECK_OK(tenon_split(tape, parameter, -1, sizes, pieces, 2));
  CHECK_OK(tenon_concat(tape, pieces, 2, 1, &whole));
  CHECK_OK(tenon_unstack(tape, whole, 0, pieces, 2));
  CHECK_OK(tenon_stack(tape, pieces, 2, 1, &whole));
  CHECK_OK(tenon_slice(tape, whole, 0, 1, 2, &row));
  CHECK_FLOATS(value_of(tape, row), 0, 1);

  const int64_t row_shape[] = {1, 2};
  const tenon_tensor seed = tenon_tensor_view(wanted, TENON_F32, 2, row_shape);
  CHECK_OK(tenon_tape_backward(tape, &row, &seed, 1));
  CHECK_FLOATS(gradient_of(tape, parameter), 0, 10, 0, 0, 20, 0);
  tenon_tape_destroy(tape);
}

int main(int count, char **arguments) {
  CHECK(count == 2);
  check_passes();
  check_training(arguments[1]);
  check_joins();
  return 0;
}
