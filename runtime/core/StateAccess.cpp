// What a caller may see and change of a context's states.
#include "runtime/core/Context.h"
#include "runtime/core/Tensor.h"

#include <cstring>

using namespace tenon::runtime;

namespace {

tenon_tensor viewState(const tenon_context &context, int32_t index) {
  const tenon_state &declared = context.model().states[index];
  const State &state = context.states[index];
  int64_t largest[TENON_MAX_RANK];
  getLargestShape(declared, state.shape, largest);
  tenon_tensor view =
      tenon_tensor_view(state.current, declared.info.dtype, declared.info.rank, largest);
  // A fresh state may lie in the shape of an earlier call, but that says nothing about the next.
  for (int32_t axis = 0; axis < view.rank; ++axis)
    view.shape[axis] = state.isFresh && declared.info.shape[axis] < 0 ? 0 : state.shape[axis];
  return view;
}

tenon_status checkValue(tenon_context &context, const tenon_state &declared,
                        const tenon_tensor &value) {
  const tenon_tensor_info &info = declared.info;
  if (tenon_tensor_size(&value) < 0)
    return context.fail(TENON_INVALID_ARGUMENT,
                        "the value for state \"{0}\" has an invalid type or shape", {info.name});
  Extents shape = {value.shape, value.rank};
  bool fits = value.dtype == info.dtype && value.rank == info.rank;
  for (int32_t axis = 0; fits && axis < info.rank; ++axis) {
    fits = info.shape[axis] < 0 || info.shape[axis] == value.shape[axis];
    if (declared.limits[axis] && value.shape[axis] > declared.limits[axis])
      return context.fail(TENON_STATE_FULL,
                          "the value for state \"{0}\" is {1}, but axis {2} may be at most {3}",
                          {info.name, shape, axis, declared.limits[axis]});
  }
  if (fits)
    return TENON_OK;
  return context.fail(value.dtype != info.dtype ? TENON_TYPE_MISMATCH : TENON_SHAPE_MISMATCH,
                      "the value for state \"{0}\" is {1}{2}, but must be {3}",
                      {info.name, tenon_dtype_name(value.dtype), shape, info.text});
}

/// Whether `value` is `view` itself, shorter at most on the axes that grow.
bool isPrefix(const tenon_tensor &value, const tenon_tensor &view, const int64_t *limits) {
  for (int32_t axis = 0; axis < view.rank; ++axis)
    if (value.strides[axis] != view.strides[axis] || value.shape[axis] > view.shape[axis] ||
        (!limits[axis] && value.shape[axis] != view.shape[axis]))
      return false;
  return value.data == view.data && value.offset == 0;
}

/// Whether `value` is what a new context shows of a state with dynamic extents.
bool looksFresh(const tenon_tensor_info &info, const tenon_tensor &value) {
  for (int32_t axis = 0; axis < info.rank; ++axis)
    if (info.shape[axis] < 0 && value.shape[axis])
      return false;
  return tenon_tensor_size(&value) == 0;
}

/// Neither side need be dense. `from` and `to` are in elements.
void copyAxis(const tenon_tensor &source, int64_t from, const tenon_tensor &target, int64_t to,
              int32_t axis) {
  int64_t size = elementTypes[source.dtype].size;
  bool isRow = axis + 1 == source.rank && source.strides[axis] == 1;
  if (isRow || axis == source.rank) {
    memcpy(static_cast<char *>(target.data) + to * size,
           static_cast<const char *>(source.data) + from * size,
           static_cast<size_t>(isRow ? source.shape[axis] * size : size));
    return;
  }
  for (int64_t step = 0; step < source.shape[axis]; ++step)
    copyAxis(source, from + step * source.strides[axis], target, to + step * target.strides[axis],
             axis + 1);
}

/// Checks that a value which is not empty can be copied into state `index`.
tenon_status checkSource(tenon_context &context, int32_t index, const tenon_tensor &value) {
  const char *name = context.model().states[index].info.name;
  Span span;
  if (!value.data || !findSpan(value, span))
    return context.fail(TENON_INVALID_ARGUMENT,
                        "the value for state \"{0}\" is null, or reaches outside the address space",
                        {name});
  const State &state = context.states[index];
  auto address = [](char *pointer) { return reinterpret_cast<uintptr_t>(pointer); };
  if (span.meets(
          {address(state.block()), address(std::max(state.current, state.next) + state.capacity)}))
    return context.fail(
        TENON_OVERLAP,
        "the value for state \"{0}\" lies in the state, but is not its start; copy it first",
        {name});
  return TENON_OK;
}

tenon_status enterState(tenon_context *context, int32_t index, const tenon_tensor *view) {
  return enter(context) ? checkItem(*context, "state", index, context->model().state_count, view)
                        : tenon_status{TENON_INVALID_ARGUMENT};
}

} // namespace

tenon_status tenon_context_reset(tenon_context *context) {
  if (!enter(context))
    return TENON_INVALID_ARGUMENT;
  for (int32_t index = 0; index < context->model().state_count; ++index)
    clearState(*context, index);
  return TENON_OK;
}

tenon_status tenon_context_get_state(tenon_context *context, int32_t index, tenon_tensor *view) {
  if (tenon_status status = enterState(context, index, view))
    return status;
  *view = viewState(*context, index);
  return fetchState(*context, index);
}

tenon_status tenon_context_set_state(tenon_context *context, int32_t index,
                                     const tenon_tensor *value) {
  if (tenon_status status = enterState(context, index, value))
    return status;
  const tenon_state &declared = context->model().states[index];
  if (tenon_status status = checkValue(*context, declared, *value))
    return status;
  bool copies = tenon_tensor_size(value) > 0 &&
                !isPrefix(*value, viewState(*context, index), declared.limits);
  if (copies)
    if (tenon_status status = checkSource(*context, index, *value))
      return status;
  if (tenon_status status = reshapeState(*context, index, value->shape))
    return status;
  State &state = context->states[index];
  if (copies) {
    copyAxis(*value, value->offset, viewState(*context, index), 0, 0);
    state.holder = State::Host;
  }
  state.isFresh = looksFresh(declared.info, *value);
  return TENON_OK;
}
