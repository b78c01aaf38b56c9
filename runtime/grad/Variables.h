// Takes the caller's tensors onto a tape.
#ifndef TENON_RUNTIME_GRAD_VARIABLES_H
#define TENON_RUNTIME_GRAD_VARIABLES_H

#include "runtime/grad/Tape.h"

namespace tenon::runtime {

/// Checks that `view` can be read. `role` names it in a message.
tenon_status checkView(tenon_tape &tape, const tenon_tensor *view, const char *role);

/// The same, and that it has the type and shape of `variable`.
tenon_status checkViewFor(tenon_tape &tape, const tenon_tensor *view, const char *role,
                          const Variable &variable);

/// Refuses a type that has no gradients.
tenon_status checkDifferentiable(tenon_tape &tape, tenon_dtype dtype);

/// Makes a dense copy of a view that was checked.
void copyView(tenon_tape &tape, const tenon_tensor &view, void *to);

/// Gives `variable` a valid type and shape, and `data` or else new memory in the arena.
tenon_status shapeVariable(tenon_tape &tape, Variable &variable, tenon_dtype dtype, Extents shape,
                           void *data = nullptr);

/// A new variable in the arena, without a handle.
tenon_status makeZeros(tenon_tape &tape, tenon_dtype dtype, Extents shape, Variable *&zeros);

} // namespace tenon::runtime

#endif
