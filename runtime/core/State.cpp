// Gives states their memory, and takes them through a call.
#include "runtime/core/State.h"

#include "runtime/core/Context.h"
#include "runtime/core/Tensor.h"

#include <cstring>

namespace tenon::runtime {
namespace {

int64_t getSize(const tenon_state &declared, const int64_t *shape) {
  return denseSize(elementTypes[declared.info.dtype].size, declared.info.rank, shape);
}

size_t getShapeBytes(const tenon_state &declared) { return declared.info.rank * sizeof(int64_t); }

/// Makes room for `shape` to grow to its limits, and keeps what the state holds.
tenon_status makeRoom(tenon_context &context, int32_t index, const int64_t *shape) {
  const tenon_state &declared = context.model().states[index];
  State &state = context.states[index];
  int64_t largest[TENON_MAX_RANK];
  getLargestShape(declared, shape, largest);
  int64_t size = getSize(declared, largest);
  if (size >= 0 && size <= state.capacity)
    return TENON_OK;
  if (tenon_status status = fetchState(context, index))
    return status;
  bool fits = size >= 0 && size <= maxBytes / 2 - TENON_ALIGNMENT;
  int64_t spare = declared.is_in_place || !fits ? 0 : alignUp(size);
  auto *memory = static_cast<char *>(fits ? context.allocate(spare + size) : nullptr);
  if (!memory)
    return context.fail(TENON_OUT_OF_MEMORY, "cannot allocate state \"{0}\" with the shape {1}",
                        {declared.info.name, Extents{largest, declared.info.rank}});
  if (getSize(declared, state.shape) > 0 && state.current)
    memcpy(memory, state.current, static_cast<size_t>(state.capacity));
  context.release(state.block());
  state.current = memory;
  state.next = memory + spare;
  state.capacity = size;
  state.holder = State::Host;
  return TENON_OK;
}

/// The shape that a call with the dims last measured needs the state to have.
void getWantedShape(const tenon_context &context, int32_t index, int64_t *shape) {
  const tenon_state &declared = context.model().states[index];
  for (int32_t axis = 0; axis < declared.info.rank; ++axis)
    shape[axis] = declared.dims[axis] < 0 || declared.limits[axis]
                      ? context.states[index].shape[axis]
                      : context.dims[declared.dims[axis]];
}

[[gnu::cold]] tenon_status failDim(tenon_context &context, int32_t index, int32_t axis) {
  const tenon_state &declared = context.model().states[index];
  const int64_t *shape = context.states[index].shape;
  int32_t dim = declared.dims[axis];
  return context.fail(TENON_SHAPE_MISMATCH,
                      "state \"{0}\" is {1}; axis {2} is {3}, but dimension \"{4}\" is {5} in {6}; "
                      "reset the context, or set the state",
                      {declared.info.name, Extents{shape, declared.info.rank}, axis, shape[axis],
                       context.model().dim_names[dim], context.dims[dim],
                       dim < context.model().dim_count ? "this call" : "an earlier state"});
}

} // namespace

void getLargestShape(const tenon_state &declared, const int64_t *shape, int64_t *largest) {
  for (int32_t axis = 0; axis < declared.info.rank; ++axis)
    largest[axis] = declared.limits[axis] ? declared.limits[axis] : shape[axis];
}

tenon_status fetchState(tenon_context &context, int32_t index) {
  return context.states[index].holder == State::Device ? context.device->fetchState(index)
                                                       : tenon_status{TENON_OK};
}

tenon_status reshapeState(tenon_context &context, int32_t index, const int64_t *shape) {
  if (tenon_status status = makeRoom(context, index, shape))
    return status;
  memcpy(context.states[index].shape, shape, getShapeBytes(context.model().states[index]));
  return TENON_OK;
}

void clearState(tenon_context &context, int32_t index) {
  const tenon_state &declared = context.model().states[index];
  State &state = context.states[index];
  for (int32_t axis = 0; axis < declared.info.rank; ++axis)
    if (declared.limits[axis])
      state.shape[axis] = 0;
  const int64_t *offsets = TENON_SINCE_ABI_2(context.module, state_offsets);
  const auto *weights = static_cast<const char *>(context.module->weights);
  if (int64_t size = getSize(declared, state.shape); size > 0)
    offsets &&offsets[index] != TENON_NO_OFFSET
        ? memcpy(state.current, weights + offsets[index], static_cast<size_t>(size))
        : memset(state.current, 0, static_cast<size_t>(size));
  state.isFresh = true;
  state.holder = State::Host;
}

tenon_status createStates(tenon_context &context) {
  const tenon_function &model = context.model();
  std::fill_n(context.states, model.state_count, State{});
  for (int32_t index = 0; index < model.state_count; ++index) {
    const tenon_tensor_info &info = model.states[index].info;
    int64_t shape[TENON_MAX_RANK];
    for (int32_t axis = 0; axis < info.rank; ++axis)
      shape[axis] = std::max<int64_t>(info.shape[axis], 0);
    if (tenon_status status = reshapeState(context, index, shape))
      return status;
    clearState(context, index);
  }
  return TENON_OK;
}

void destroyStates(tenon_context &context) {
  for (int32_t index = 0; index < context.model().state_count; ++index)
    context.release(context.states[index].block());
}

tenon_status reserveStates(tenon_context &context) {
  for (int32_t index = 0; index < context.model().state_count; ++index) {
    int64_t shape[TENON_MAX_RANK];
    getWantedShape(context, index, shape);
    if (tenon_status status = makeRoom(context, index, shape))
      return status;
  }
  return TENON_OK;
}

tenon_status bindStates(tenon_context &context) {
  const tenon_function &model = context.model();
  constexpr int64_t unbound = -1;
  std::fill_n(context.dims + model.dim_count, model.state_dim_count, unbound);
  void **buffers = context.buffers + operandCount(model);
  for (int32_t index = 0; index < model.state_count; ++index) {
    const tenon_state &declared = model.states[index];
    State &state = context.states[index];
    if (state.isFresh) {
      int64_t shape[TENON_MAX_RANK];
      getWantedShape(context, index, shape);
      if (!std::equal(shape, shape + declared.info.rank, state.shape)) {
        if (tenon_status status = reshapeState(context, index, shape))
          return status;
        clearState(context, index);
      }
    }
    for (int32_t axis = 0; axis < declared.info.rank; ++axis) {
      if (declared.dims[axis] < 0)
        continue;
      int64_t &dim = context.dims[declared.dims[axis]];
      if (dim != unbound && dim != state.shape[axis])
        return failDim(context, index, axis);
      dim = state.shape[axis];
    }
    // Compiled code may compute addresses from an empty buffer too.
    buffers[index] = state.current ? state.current : static_cast<void *>(&context);
    buffers[model.state_count + index] = state.next ? state.next : static_cast<void *>(&context);
  }
  return TENON_OK;
}

void advanceStates(tenon_context &context) {
  const tenon_function &model = context.model();
  const int64_t *extents = context.resultExtents;
  for (int32_t index = 0; index < model.state_count; ++index) {
    State &state = context.states[index];
    std::swap(state.current, state.next);
    state.isFresh = false;
    state.holder = context.device ? State::Device : State::Host;
    if (model.has_sizes)
      memcpy(state.shape, extents, getShapeBytes(model.states[index]));
    extents += model.states[index].info.rank;
  }
}

} // namespace tenon::runtime
