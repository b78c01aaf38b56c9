// Checks tensors against a function's signature, binds its dims and measures it.
#include "runtime/core/Shapes.h"

#include "runtime/core/Tensor.h"

namespace tenon::runtime {
namespace {

tenon_status checkCount(tenon_context &context, const char *role, const tenon_tensor *tensors,
                        int32_t count, int32_t expected) {
  if (count != expected)
    return context.fail(TENON_INVALID_ARGUMENT, "the {0} count is {1}, but the model's is {2}",
                        {role, count, expected});
  if (count && !tensors)
    return context.fail(TENON_INVALID_ARGUMENT, "the array of {0}s is null", {role});
  return TENON_OK;
}

[[gnu::cold, gnu::noinline]] tenon_status failTypeOrRank(tenon_context &context, TensorName name,
                                                         const tenon_tensor &view) {
  const tenon_tensor_info &info = name.function->tensors[name.index];
  if (view.rank < 0 || view.rank > TENON_MAX_RANK)
    return context.fail(TENON_INVALID_ARGUMENT, "{0} has rank {1}; a view's rank is from 0 to {2}",
                        {name, view.rank, TENON_MAX_RANK});
  return context.fail(
      view.dtype != info.dtype ? TENON_TYPE_MISMATCH : TENON_SHAPE_MISMATCH,
      "{0} is {1}{2}, but must be {3}",
      {name, tenon_dtype_name(view.dtype), Extents{view.shape, view.rank}, info.text});
}

bool hasTypeAndRank(const tenon_tensor &view, const tenon_tensor_info &info) {
  return view.dtype == info.dtype && view.rank == info.rank && view.rank <= TENON_MAX_RANK;
}

[[gnu::cold, gnu::noinline]] tenon_status failExtent(tenon_context &context, TensorName name,
                                                     const tenon_tensor &view, int32_t axis,
                                                     int64_t expected) {
  Extents shape = {view.shape, view.rank};
  if (view.shape[axis] < 0)
    return context.fail(TENON_INVALID_ARGUMENT, "{0} is {1}; axis {2} must not be negative",
                        {name, shape, axis});
  return context.fail(
      TENON_SHAPE_MISMATCH, "{0} is {1}; axis {2} is {3}, but must be {4} for {5}",
      {name, shape, axis, view.shape[axis], expected, name.function->tensors[name.index].text});
}

/// Reports an axis whose dimension an earlier axis gave another value.
[[gnu::cold, gnu::noinline]] tenon_status failDim(tenon_context &context, TensorName name,
                                                  const tenon_tensor &view, int32_t axis,
                                                  int32_t dim) {
  const tenon_function &function = *name.function;
  int32_t firstInput = 0, firstAxis = 0;
  while (function.input_dims[firstAxis] != dim)
    ++firstAxis;
  while (firstAxis >= function.tensors[firstInput].rank)
    firstAxis -= function.tensors[firstInput++].rank;
  return context.fail(
      TENON_SHAPE_MISMATCH,
      "{0} is {1}; axis {2} is {3}, but must be {4}: it is dimension \"{5}\", as is "
      "axis {6} of {7}",
      {name, Extents{view.shape, view.rank}, axis, view.shape[axis], context.boundDims[dim],
       function.dim_names[dim], firstAxis, TensorName{&function, firstInput}});
}

tenon_status measureOperands(tenon_context &context, const tenon_function &function) {
  const int64_t *shape = context.extents;
  for (int32_t index = 0; index < operandCount(function); ++index) {
    const tenon_tensor_info &info = function.tensors[index];
    context.operands[index].size = denseSize(elementTypes[info.dtype].size, info.rank, shape);
    if (context.operands[index].size < 0)
      return context.fail(TENON_SHAPE_MISMATCH, "{0} is {1}, which is too large to address",
                          {TensorName{&function, index}, Extents{shape, info.rank}});
    context.operands[index].alignmentMask = elementTypes[info.dtype].alignment - 1;
    shape += info.rank;
  }
  // The saved values are declared as bytes, but are laid out like a workspace.
  int64_t role = context.module->gradient ? &function - context.module->functions : 0;
  if (role == TENON_FUNCTION_FORWARD || role == TENON_FUNCTION_BACKWARD) {
    int32_t saved =
        (role == TENON_FUNCTION_FORWARD ? operandCount(function) : function.input_count) - 1;
    context.operands[saved].alignmentMask = TENON_WORKSPACE_ALIGNMENT - 1;
  }
  return TENON_OK;
}

/// Fills in the inputs' extents. `derived` is where the function's `measure` left those it knows.
void measureInputs(tenon_context &context, const tenon_function &function, const int64_t *derived) {
  int64_t position = 0;
  for (int32_t input = 0; input < function.input_count; ++input) {
    const tenon_tensor_info &info = function.tensors[input];
    for (int32_t axis = 0; axis < info.rank; ++axis, ++position) {
      int64_t extent = info.shape[axis];
      if (extent < 0) {
        int32_t dim = function.input_dims[position];
        extent = dim == TENON_DERIVED_EXTENT ? *derived++ : context.dims[dim];
      }
      context.extents[position] = extent;
    }
  }
}

/// Compares views, which are the operands from `first` on, with the extents just measured.
tenon_status checkViews(tenon_context &context, const tenon_function &function, int32_t first,
                        const tenon_tensor *views, int32_t count, const int64_t *expected) {
  for (int32_t index = first; index < first + count; ++index) {
    const tenon_tensor &view = views[index - first];
    if (!hasTypeAndRank(view, function.tensors[index]))
      return failTypeOrRank(context, {&function, index}, view);
    for (int32_t axis = 0; axis < view.rank; ++axis, ++expected)
      if (view.shape[axis] != *expected)
        return failExtent(context, {&function, index}, view, axis, *expected);
  }
  return TENON_OK;
}

[[gnu::noinline]] tenon_status measureAfresh(tenon_context &context, const tenon_function &function,
                                             const int64_t *dims) {
  context.measured = context.completed = nullptr;
  for (int32_t dim = 0; dim < function.dim_count; ++dim) {
    if (dims[dim] < 0)
      return context.fail(TENON_INVALID_ARGUMENT, "dimension \"{0}\" is {1}, but must be 0 or more",
                          {function.dim_names[dim], dims[dim]});
    context.dims[dim] = dims[dim];
  }
  context.outputExtents = context.extents + countAxes(function.tensors, function.input_count);
  tenon_fault fault = {};
  int64_t sizes[2] = {};
  if (tenon_status status = function.measure(context.dims, context.outputExtents, sizes, &fault))
    return context.fail(status, fault);
  context.workspaceSize = sizes[0];
  context.scratchSize = sizes[1];
  measureInputs(context, function,
                context.extents + countAxes(function.tensors, operandCount(function)));
  if (tenon_status status = measureOperands(context, function))
    return status;
  context.measured = &function;
  return TENON_OK;
}

} // namespace

ptrdiff_t countAxes(const tenon_tensor_info *tensors, int32_t count) {
  ptrdiff_t axes = 0;
  for (int32_t index = 0; index < count; ++index)
    axes += tensors[index].rank;
  return axes;
}

tenon_status measure(tenon_context &context, const tenon_function &function, const int64_t *dims) {
  if (function.dim_count && !dims)
    return context.fail(TENON_INVALID_ARGUMENT, "dims is null, but dimension \"{0}\" needs a value",
                        {function.dim_names[0]});
  bool same = context.measured == &function;
  for (int32_t dim = 0; same && dim < function.dim_count; ++dim)
    same = dims[dim] == context.dims[dim];
  return same ? tenon_status{TENON_OK} : measureAfresh(context, function, dims);
}

int32_t countCallerDims(const tenon_function &function) {
  int32_t count = function.dim_count;
  while (count > 0 && findOrigin(function, count - 1) != count - 1)
    --count;
  return count;
}

tenon_status measureForCaller(tenon_context &context, const tenon_function &function,
                              const int64_t *dims) {
  int32_t count = countCallerDims(context.model()), known = context.model().dim_count;
  // The dimensions of states follow the model's. A backward pass may also have extents that depend
  // on data, which are not known yet.
  int32_t given = known + context.model().state_dim_count;
  for (int32_t dim = 0; dims && dim < function.dim_count; ++dim)
    context.boundDims[dim] = dim < known   ? dims[dim < count ? dim : findOrigin(function, dim)]
                             : dim < given ? dims[count + dim - known]
                                           : 0;
  return measure(context, function, dims ? context.boundDims : nullptr);
}

tenon_status bindInputs(tenon_context &context, const tenon_function &function,
                        const tenon_tensor *inputs, int32_t count) {
  if (tenon_status status = checkCount(context, "input", inputs, count, function.input_count))
    return status;
  constexpr int64_t unbound = -1;
  std::fill_n(context.boundDims, function.dim_count, unbound);
  int64_t position = 0;
  bool anyDerived = false;
  for (int32_t input = 0; input < count; ++input) {
    const tenon_tensor &view = inputs[input];
    const tenon_tensor_info &info = function.tensors[input];
    if (!hasTypeAndRank(view, info))
      return failTypeOrRank(context, {&function, input}, view);
    for (int32_t axis = 0; axis < info.rank; ++axis, ++position) {
      int64_t extent = view.shape[axis], fixed = info.shape[axis];
      if (extent < 0 || (fixed >= 0 && extent != fixed))
        return failExtent(context, {&function, input}, view, axis, fixed);
      if (fixed >= 0)
        continue;
      int32_t dim = function.input_dims[position];
      if (dim == TENON_DERIVED_EXTENT) {
        anyDerived = true;
        continue;
      }
      if (context.boundDims[dim] != unbound && context.boundDims[dim] != extent)
        return failDim(context, {&function, input}, view, axis, dim);
      context.boundDims[dim] = extent;
    }
  }
  if (tenon_status status = measure(context, function, context.boundDims))
    return status;
  return anyDerived ? checkViews(context, function, 0, inputs, count, context.extents)
                    : tenon_status{TENON_OK};
}

tenon_status checkOutputs(tenon_context &context, const tenon_function &function,
                          const tenon_tensor *outputs, int32_t count) {
  if (tenon_status status = checkCount(context, "output", outputs, count, function.output_count))
    return status;
  return checkViews(context, function, function.input_count, outputs, count, context.outputExtents);
}

tenon_status describeOutputs(tenon_context &context, const tenon_function &function,
                             tenon_tensor *outputs, int32_t count) {
  if (tenon_status status = checkCount(context, "output", outputs, count, function.output_count))
    return status;
  const int64_t *shape = context.outputExtents;
  for (int32_t output = 0; output < count; ++output) {
    int32_t index = function.input_count + output;
    const tenon_tensor_info &info = function.tensors[index];
    outputs[output] = tenon_tensor_view(nullptr, info.dtype, info.rank, shape);
    if (!hasTypeAndRank(outputs[output], info))
      return failTypeOrRank(context, {&function, index}, outputs[output]);
    shape += info.rank;
  }
  return TENON_OK;
}

const int64_t *findRealExtents(const tenon_context &context) {
  const tenon_function &function = *context.completed;
  if (!function.has_sizes)
    return context.outputExtents;
  const int64_t *extents = context.resultExtents;
  for (int32_t state = 0; state < function.state_count; ++state)
    extents += function.states[state].info.rank;
  return extents;
}

} // namespace tenon::runtime
