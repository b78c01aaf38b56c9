// Reads the dimensions off the inputs that are given, and measures the others.
#include "runtime/core/MissingInputs.h"

#include "runtime/core/Shapes.h"

void tenon::runtime::inferInputs(tenon_context &context, const tenon_function &function,
                                 tenon_tensor *inputs) {
  std::fill_n(context.boundDims, function.dim_count, 0);
  // Backwards, so that the first axis to have a dimension decides it, as in a call.
  int64_t position = countAxes(function.tensors, function.input_count);
  for (int32_t input = function.input_count - 1; input >= 0; --input) {
    const tenon_tensor_info &info = function.tensors[input];
    position -= info.rank;
    for (int32_t axis = 0; inputs[input].rank == info.rank && axis < info.rank; ++axis)
      if (info.shape[axis] < 0 && function.input_dims[position + axis] >= 0)
        context.boundDims[function.input_dims[position + axis]] = inputs[input].shape[axis];
  }

  bool isMeasured = measure(context, function, context.boundDims) == TENON_OK;
  for (int32_t input = 0; input < function.input_count;
       position += function.tensors[input++].rank) {
    const tenon_tensor_info &info = function.tensors[input];
    if (inputs[input].rank >= 0)
      continue;
    int64_t shape[TENON_MAX_RANK];
    for (int32_t axis = 0; axis < info.rank; ++axis) {
      int32_t dim = info.shape[axis] < 0 ? function.input_dims[position + axis] : -1;
      shape[axis] = isMeasured ? context.extents[position + axis]
                    : dim >= 0 ? context.boundDims[dim]
                               : std::max<int64_t>(info.shape[axis], 0);
    }
    inputs[input] = tenon_tensor_view(nullptr, info.dtype, info.rank, shape);
  }
}
