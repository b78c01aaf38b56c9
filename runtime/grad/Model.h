// The state behind a tenon_model.
#ifndef TENON_RUNTIME_GRAD_MODEL_H
#define TENON_RUNTIME_GRAD_MODEL_H

#include "runtime/grad/Tape.h"
#include "tenon/abi.h"

namespace tenon::runtime {

/// One state of a model's forward function. A call takes it as a variable in the arena and gives
/// the next as another, so a record sees nothing special. Its value outlasts a step in a buffer,
/// or else in `kept`.
struct CarriedState {
  Parameter *buffer;
  Variable *latest;  ///< Unless it is a buffer; null until this step has used the state.
  tenon_tensor kept; ///< Its data has room for `latest`, and takes that at the reset.
  int64_t capacity;
  bool isKept; ///< If not, the state is new.
  bool passesGradient;
};

/// What one function has worked out from the parameters alone, such as their packed transposes.
/// Keeping that pays only if calls outnumber updates, so it has no memory until they do.
struct Prepared {
  char *memory;
  uint64_t version; ///< When a parameter had last changed, as of the last call.
  bool isFilled;
  bool wasCalled;   ///< With this version,
  bool isRepeated;  ///< and more than once,
  bool wasRepeated; ///< and so with the version before.
};

} // namespace tenon::runtime

/// The arrays follow the struct in one allocation.
struct tenon_model {
  tenon_tape *tape;
  tenon_model *previous;
  const tenon_module *module;
  tenon_context *context;

  std::span<tenon::runtime::Parameter *> parameters; ///< In the order that forward takes them.
  std::span<tenon::runtime::CarriedState> states;    ///< Likewise.
  tenon_tensor *views;                               ///< Room for the inputs of a call.
  void **buffers;                                    ///< Room for the operands of any function.

  bool isEvaluating = false;
  tenon::runtime::Prepared prepared[TENON_FUNCTION_EVALUATE + 1] = {}; ///< For each function.

  /// Of the states among the inputs of forward, and of their next values among its outputs.
  int32_t firstState() const { return module->functions->input_count + hasLoss(); }
  int32_t firstNextState() const { return module->functions->output_count + hasLoss(); }
  bool hasLoss() const { return module->gradient && module->gradient->has_loss; }
};

namespace tenon::runtime {

void destroyModels(tenon_tape &tape);

/// The variable that has the state's value in this step, which may be a new copy. Null if the state
/// is new, and so is zeros of the shape that a call gives it.
tenon_status readState(tenon_tape &tape, const CarriedState &state, Variable *&value);
/// Makes room for `value` to become the state, and changes nothing else.
tenon_status reserveFor(tenon_tape &tape, CarriedState &state, const Variable &value);
/// Makes it the state.
void writeState(tenon_tape &tape, CarriedState &state, Variable &value);
/// Takes the values of all states out of the arena, which is about to be reset.
void keepStates(tenon_tape &tape);

} // namespace tenon::runtime

#endif
