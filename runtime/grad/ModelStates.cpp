// Carries a model's states from one call to the next, and past a reset of the tape.
#include "runtime/core/Allocator.h"
#include "runtime/core/Context.h"
#include "runtime/grad/Model.h"
#include "runtime/grad/Variables.h"

#include <cstring>

namespace tenon::runtime {

// A buffer is copied too, since backward needs the value that the call had.
tenon_status readState(tenon_tape &tape, const CarriedState &state, Variable *&value) {
  const Parameter *buffer = state.buffer;
  value = buffer ? buffer->latest : state.latest;
  if (value && (!buffer || value->changedAt == buffer->changedAt))
    return TENON_OK;
  if (!buffer && !state.isKept)
    return TENON_OK;
  const tenon_tensor &kept = buffer ? buffer->value : state.kept;
  value = tape.make<Variable>();
  if (!value)
    return tape.failMemory();
  if (tenon_status status = shapeVariable(tape, *value, kept.dtype, {kept.shape, kept.rank}))
    return status;
  copyView(tape, kept, value->data());
  return TENON_OK;
}

// It grows with room to spare, so that a state that keeps getting longer seldom allocates.
tenon_status reserveFor(tenon_tape &tape, CarriedState &state, const Variable &value) {
  if (state.buffer || value.size <= state.capacity)
    return TENON_OK;
  int64_t capacity = std::max(value.size, state.capacity + state.capacity / 2);
  void *memory = allocateFrom(tape.options.allocator, capacity);
  if (!memory)
    return tape.failMemory();
  if (state.isKept)
    copyView(tape, state.kept, memory);
  releaseTo(tape.options.allocator, state.kept.data);
  state.kept.data = memory;
  state.capacity = capacity;
  return TENON_OK;
}

void writeState(tenon_tape &tape, CarriedState &state, Variable &value) {
  if (!state.buffer) {
    state.latest = &value;
    return;
  }
  memcpy(state.buffer->data(), value.data(), value.size);
  state.buffer->latest = &value;
  state.buffer->changedAt = value.changedAt = ++tape.clock;
}

void keepStates(tenon_tape &tape) {
  for (tenon_model *model = tape.lastModel; model; model = model->previous)
    for (CarriedState &state : model->states) {
      if (state.buffer)
        state.buffer->latest = nullptr;
      if (!state.latest)
        continue;
      void *memory = state.kept.data;
      copyView(tape, state.latest->value, memory);
      state.kept = state.latest->value;
      state.kept.data = memory;
      state.isKept = true;
      state.latest = nullptr;
    }
}

} // namespace tenon::runtime

using namespace tenon::runtime;

namespace {

/// Begins a request about the state called `name`.
tenon_status enterState(tenon_model *model, const char *name, CarriedState *&state,
                        const tenon_tensor_info *&info) {
  if (!model || !enter(model->tape))
    return TENON_INVALID_ARGUMENT;
  if (!name)
    return model->tape->failNull("name");
  for (int32_t index = 0; index < std::ssize(model->states); ++index) {
    state = &model->states[index];
    info = &model->module->functions[TENON_FUNCTION_FORWARD].tensors[model->firstState() + index];
    if (strcmp(info->name, name) == 0)
      return TENON_OK;
  }
  return model->tape->fail(TENON_INVALID_ARGUMENT,
                           model->module->gradient
                               ? "module \"{0}\" has no state \"{1}\""
                               : "module \"{0}\" has no state \"{1}\" on the tape; only one that "
                                 "was compiled with --grad has its states there",
                           {model->module->name, name});
}

bool fits(const Variable &value, const tenon_tensor_info &info) {
  return std::ranges::equal(std::span(value.value.shape, value.value.rank),
                            std::span(info.shape, info.rank),
                            [](int64_t have, int64_t want) { return want < 0 || have == want; });
}

} // namespace

tenon_status tenon_model_get_state(tenon_model *model, const char *name, tenon_variable *state) {
  CarriedState *carried = nullptr;
  const tenon_tensor_info *info = nullptr;
  if (tenon_status status = enterState(model, name, carried, info))
    return status;
  tenon_tape &tape = *model->tape;
  if (!state)
    return tape.failNull("state");
  if (tenon_status status = tape.reserve(tape.variables, 1))
    return status;
  Scratch scratch(tape.arena);
  Variable *value = nullptr;
  if (tenon_status status = readState(tape, *carried, value))
    return status;
  if (!value) {
    int64_t shape[TENON_MAX_RANK];
    for (int32_t axis = 0; axis < info->rank; ++axis)
      shape[axis] = std::max<int64_t>(info->shape[axis], 0);
    if (tenon_status status = makeZeros(tape, info->dtype, {shape, info->rank}, value))
      return status;
  }
  scratch.keep();
  // A parameter keeps its own handle, by which it is known to change.
  if (value->isParameter)
    *state = static_cast<Parameter *>(value)->info.variable;
  else
    tape.publish({value, 1}, state);
  return TENON_OK;
}

tenon_status tenon_model_set_state(tenon_model *model, const char *name, tenon_variable state) {
  CarriedState *carried = nullptr;
  const tenon_tensor_info *info = nullptr;
  if (tenon_status status = enterState(model, name, carried, info))
    return status;
  tenon_tape &tape = *model->tape;
  if (carried->buffer)
    return tape.fail(TENON_INVALID_ARGUMENT,
                     "state \"{0}\" is a buffer; set it with tenon_parameter_assign()", {name});
  Variable *value = nullptr;
  if (tenon_status status = tape.find(state, "the state", -1, value))
    return status;
  tenon_dtype dtype = value->value.dtype;
  if (dtype != info->dtype || !fits(*value, *info))
    return tape.fail(dtype != info->dtype ? TENON_TYPE_MISMATCH : TENON_SHAPE_MISMATCH,
                     "the value for state \"{0}\" is {1}{2}, but must be {3}",
                     {name, tenon_dtype_name(dtype), value->shape(), info->text});
  if (tenon_status status = reserveFor(tape, *carried, *value))
    return status;
  writeState(tape, *carried, *value);
  return TENON_OK;
}

tenon_status tenon_model_reset_states(tenon_model *model) {
  if (!model || !enter(model->tape))
    return TENON_INVALID_ARGUMENT;
  for (CarriedState &state : model->states) {
    state.latest = nullptr;
    state.isKept = false;
  }
  // A module without gradients has its states there.
  return model->module->gradient ? tenon_status{TENON_OK} : tenon_context_reset(model->context);
}
