// The variables that outlast a step, and the memory of their optimizer state.
#ifndef TENON_RUNTIME_GRAD_PARAMETERS_H
#define TENON_RUNTIME_GRAD_PARAMETERS_H

#include "runtime/grad/Tape.h"

namespace tenon::runtime {

/// Null if there is none. The search starts at position `guess`.
Parameter *lookUpParameter(const tenon_tape &tape, const char *scope, const char *name,
                           int32_t guess = 0);

/// Appends a parameter with a new name, and a copy of a view that was checked.
tenon_status addParameter(tenon_tape &tape, const char *scope, const char *name,
                          const tenon_tensor &value, Parameter *&parameter, bool isBuffer = false);

/// Frees all but the first `count`.
void dropParameters(tenon_tape &tape, int32_t count);

constexpr int32_t momentCount(Optimizer optimizer) { return static_cast<int32_t>(optimizer); }
static_assert(momentCount(Optimizer::Sgd) == 1 && momentCount(Optimizer::AdamW) == 2);

/// The bytes of each moment. Those of 16-bit floats are f32, in which small updates survive.
inline int64_t momentSize(const Parameter &parameter) {
  return parameter.size * (tenon_dtype_size(parameter.value.dtype) == 2 ? 2 : 1);
}

inline int64_t masterSize(const Parameter &parameter) {
  return tenon_dtype_size(parameter.value.dtype) == 2 ? 2 * parameter.size : 0;
}
void forgetMaster(Parameter &parameter);

/// Provides the memory for the master copy and an optimizer's moments, and changes no state.
tenon_status reserveState(tenon_tape &tape, Parameter &parameter, Optimizer optimizer);

} // namespace tenon::runtime

#endif
