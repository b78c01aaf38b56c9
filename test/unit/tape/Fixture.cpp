// The shorthands of Fixture.h.
#include "test/unit/tape/Fixture.h"

#include <stdexcept>

namespace tenon::test {

Floats noise(int64_t count, unsigned seed) {
  Floats values(count);
  for (float &value : values) {
    seed = (seed + 12345) * 2654435761U;
    value = static_cast<float>(seed >> 8) * 0x1p-23F - 1;
  }
  return values;
}

tenon_tensor viewOf(const Floats &values, const Shape &shape) {
  return tenon_tensor_view(values.data(), TENON_F32, static_cast<int32_t>(shape.size()),
                           shape.data());
}

TestTape::TestTape(const ContextOptions &options) { expect(create(options)); }

void TestTape::expect(tenon_status status) const {
  if (status)
    throw std::runtime_error(error());
}

tenon_model *TestTape::add(const tenon_module &module, const char *scope) {
  tenon_model *model = nullptr;
  expect(tenon_model_create(get(), &module, scope, &model));
  return model;
}

Variable TestTape::weightOf(tenon_model *model) {
  Variable weight = {};
  expect(tenon_model_parameter(model, "w", &weight));
  return weight;
}

Variable TestTape::variable(const Floats &values, const Shape &shape, uint32_t flags) {
  tenon_tensor value = viewOf(values, shape);
  Variable created = {};
  expect(tenon_variable_create(get(), &value, flags, &created));
  return created;
}

Variable TestTape::parameter(const char *name, const tenon_tensor &value) {
  Variable created = {};
  expect(tenon_parameter_create(get(), name, &value, &created));
  return created;
}

Variable TestTape::apply(tenon_model *model, Variable x, Variable h) {
  Variable outputs[1];
  expect(call(model, {x, h}, outputs));
  return outputs[0];
}

tenon_tensor TestTape::view(Variable variable) {
  tenon_tensor value = {};
  expect(tenon_variable_value(get(), variable, &value));
  return value;
}

tenon_tensor TestTape::gradientView(Variable variable) {
  tenon_tensor gradient = {};
  expect(tenon_variable_gradient(get(), variable, &gradient));
  return gradient;
}

Shape TestTape::shape(Variable variable) {
  tenon_tensor value = view(variable);
  return {value.shape, value.shape + value.rank};
}

void TestTape::addGradient(Variable parameter, const void *values) {
  tenon_tensor seed = view(parameter);
  seed.data = const_cast<void *>(values);
  expect(backward(parameter, seed));
}

} // namespace tenon::test
