// From the inputs' shapes to a function's dims, and from those to every size that a call needs.
#ifndef TENON_RUNTIME_CORE_SHAPES_H
#define TENON_RUNTIME_CORE_SHAPES_H

#include "runtime/core/Context.h"

namespace tenon::runtime {

/// The sum of the ranks.
ptrdiff_t countAxes(const tenon_tensor_info *tensors, int32_t count);

/// Fills in the context's dims, extents, workspace size and operand sizes.
tenon_status measure(tenon_context &context, const tenon_function &function, const int64_t *dims);

/// The first dimension that has the name of `dim`: another one if that is a twin.
inline int32_t findOrigin(const tenon_function &function, int32_t dim) {
  int32_t origin = 0;
  while (function.dim_names[origin] != function.dim_names[dim])
    ++origin;
  return origin;
}

/// The dimensions that are not twins.
int32_t countCallerDims(const tenon_function &function);
/// measure(), with only those.
tenon_status measureForCaller(tenon_context &context, const tenon_function &function,
                              const int64_t *dims);

/// Checks the inputs' number, types and shapes, and measures the function with the dims they give.
tenon_status bindInputs(tenon_context &context, const tenon_function &function,
                        const tenon_tensor *inputs, int32_t count);

/// Checks the outputs' number, types and shapes against what was just measured.
tenon_status checkOutputs(tenon_context &context, const tenon_function &function,
                          const tenon_tensor *outputs, int32_t count);

/// Makes each of `outputs` a dense view with null data, of the shape that was just measured.
tenon_status describeOutputs(tenon_context &context, const tenon_function &function,
                             tenon_tensor *outputs, int32_t count);

/// The extents of each output in turn of the call that the context has completed. Those that depend
/// on data may be less than were measured.
const int64_t *findRealExtents(const tenon_context &context);

} // namespace tenon::runtime

#endif
