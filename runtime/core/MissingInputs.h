// The inputs that a caller of a gradient's functions may leave out: a new state, or a loss's
// target.
#ifndef TENON_RUNTIME_CORE_MISSING_INPUTS_H
#define TENON_RUNTIME_CORE_MISSING_INPUTS_H

#include "tenon/abi.h"

namespace tenon::runtime {

/// Gives each of `inputs` whose rank is negative the type and shape that suit the others, and null
/// data. A dimension that none of the others has is 0. Whether they do suit each other is left for
/// the call to check.
void inferInputs(tenon_context &context, const tenon_function &function, tenon_tensor *inputs);

} // namespace tenon::runtime

#endif
