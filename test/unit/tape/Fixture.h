// A tape with shorthands that throw on failure, for the steps that a test takes for granted.
#ifndef TENON_TEST_UNIT_TAPE_FIXTURE_H
#define TENON_TEST_UNIT_TAPE_FIXTURE_H

#include "tenon/grad.hpp"
#include "test/unit/runtime/Modules.h"
#include "test/unit/tape/Modules.h"

namespace tenon::test {

using Floats = std::vector<float>;
using Shape = std::vector<int64_t>;

/// Repeatable values between -1 and 1.
Floats noise(int64_t count, unsigned seed = 1);

tenon_tensor viewOf(const Floats &values, const Shape &shape);

template <typename T>
std::vector<T> elementsOf(const tenon_tensor &view) {
  const auto *first = static_cast<const T *>(view.data);
  size_t count = tenon_tensor_size(&view) / sizeof(T);
  return {first, first + count};
}

class TestTape : public Tape {
public:
  explicit TestTape(const ContextOptions &options = {});

  void expect(tenon_status status) const;
  std::string message() const { return error(); }

  tenon_model *add(const tenon_module &module, const char *scope = nullptr);
  Variable weightOf(tenon_model *model);
  Variable variable(const Floats &values, const Shape &shape, uint32_t flags = 0);
  Variable parameter(const char *name, const tenon_tensor &value);
  Variable apply(tenon_model *model, Variable x, Variable h);

  tenon_tensor view(Variable variable);
  tenon_tensor gradientView(Variable variable);
  Floats value(Variable variable) { return elementsOf<float>(view(variable)); }
  Floats gradient(Variable variable) { return elementsOf<float>(gradientView(variable)); }
  Shape shape(Variable variable);

  /// Adds to a parameter's gradient. `values` has its type and shape.
  void addGradient(Variable parameter, const void *values);
};

} // namespace tenon::test

#endif
