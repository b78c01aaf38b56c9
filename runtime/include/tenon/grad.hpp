// An owner for the tape of grad.h, in the manner of tenon.hpp.
#ifndef TENON_GRAD_HPP
#define TENON_GRAD_HPP

#include "tenon/grad.h"
#include "tenon/tenon.hpp"

namespace tenon {
inline namespace api {

using Variable = tenon_variable;

/// Converts to the pointer that the functions of grad.h take. Its methods are for those with lists.
class Tape {
public:
  [[nodiscard]] tenon_status create(const tenon_context_options &options = ContextOptions()) {
    tenon_tape *created = nullptr;
    tenon_status status = tenon_tape_create(&options, &created);
    tape.reset(created);
    return status;
  }

  /// `outputs` is a contiguous container with a Variable for each output.
  template <typename Container>
  [[nodiscard]] static tenon_status call(tenon_model *model, List<Variable> inputs,
                                         Container &outputs) {
    return tenon_model_call(model, inputs.data(), inputs.size(), std::data(outputs),
                            static_cast<int32_t>(std::size(outputs)));
  }

  [[nodiscard]] tenon_status concat(List<Variable> pieces, int32_t axis, Variable &whole) {
    return tenon_concat(get(), pieces.data(), pieces.size(), axis, &whole);
  }
  [[nodiscard]] tenon_status stack(List<Variable> pieces, int32_t axis, Variable &whole) {
    return tenon_stack(get(), pieces.data(), pieces.size(), axis, &whole);
  }

  [[nodiscard]] tenon_status backward(Variable result) {
    return tenon_tape_backward(get(), &result, nullptr, 1);
  }
  [[nodiscard]] tenon_status backward(Variable result, const tenon_tensor &seed) {
    return tenon_tape_backward(get(), &result, &seed, 1);
  }

  /// These update every parameter.
  [[nodiscard]] tenon_status step(const tenon_sgd &settings) {
    return tenon_sgd_step(get(), nullptr, 0, &settings);
  }
  [[nodiscard]] tenon_status step(const tenon_adamw &settings) {
    return tenon_adamw_step(get(), nullptr, 0, &settings);
  }

  const char *error() const { return tenon_tape_error(get()); }
  tenon_tape *get() const { return tape.get(); }
  operator tenon_tape *() const { return get(); }

private:
  struct Destroy {
    void operator()(tenon_tape *owned) const { tenon_tape_destroy(owned); }
  };
  std::unique_ptr<tenon_tape, Destroy> tape;
};

/// One training step's hold on a tape: it starts with zero gradients, and resets the tape when it
/// ends, by whichever path.
class TrainingStep {
public:
  explicit TrainingStep(tenon_tape *tape) : tape(tape) { tenon_tape_zero_gradients(tape); }
  TrainingStep(const TrainingStep &) = delete;
  TrainingStep &operator=(const TrainingStep &) = delete;
  ~TrainingStep() { tenon_tape_reset(tape); }

private:
  tenon_tape *tape;
};

} // namespace api
} // namespace tenon

#endif
