/* The states and the modes of a model on a tape. */
#include "summing.h"
#include "tenon/grad.h"

static int holds(tenon_tensor view, float first, float second) {
  return ((float *)view.data)[0] == first && ((float *)view.data)[1] == second;
}

int main(void) {
  const float values[] = {1, 10};
  const int64_t shape[] = {2};
  tenon_tensor view = tenon_tensor_view(values, TENON_F32, 1, shape), gradient, state;
  tenon_tape *tape;
  tenon_model *model;
  tenon_variable x, y, w, sum;
  if (tenon_tape_create(NULL, &tape))
    return 1;
  int works = !tenon_model_create(tape, &summing_module, NULL, &model) &&
              !tenon_variable_create(tape, &view, 0, &x) &&
              !tenon_model_set_state(model, "sum", x) && !tenon_model_call(model, &x, 1, &y, 1) &&
              !tenon_model_call(model, &x, 1, &y, 1) && !tenon_tape_backward(tape, &y, NULL, 1) &&
              !tenon_model_parameter(model, "w", &w) && !tenon_tape_parameter(tape, 0)->is_buffer &&
              !tenon_variable_gradient(tape, w, &gradient) && holds(gradient, -2, -20) &&
              !tenon_model_reset_states(model) && !tenon_model_set_training(model, 0) &&
              !tenon_model_call(model, &x, 1, &y, 1) &&
              !tenon_model_get_state(model, "sum", &sum) &&
              !tenon_variable_value(tape, sum, &state) && holds(state, 2, 30);
  tenon_tape_destroy(tape);
  return !works;
}
