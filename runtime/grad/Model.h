// The state behind a tenon_model.
#ifndef TENON_RUNTIME_GRAD_MODEL_H
#define TENON_RUNTIME_GRAD_MODEL_H

#include "runtime/grad/Tape.h"

/// The arrays follow the struct in one allocation.
struct tenon_model {
  tenon_tape *tape;
  tenon_model *previous;
  const tenon_module *module;
  tenon_context *context;

  std::span<tenon::runtime::Parameter *> parameters; ///< In the order that forward takes them.
  tenon_tensor *views;                               ///< Room for the inputs of a call.
  void **buffers;                                    ///< Room for the operands of any function.
};

namespace tenon::runtime {

void destroyModels(tenon_tape &tape);

} // namespace tenon::runtime

#endif
