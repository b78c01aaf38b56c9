// Creates, resets and destroys tapes, and keeps their tables of variables.
#include "runtime/grad/Tape.h"

#include "runtime/core/Allocator.h"
#include "runtime/core/Context.h"
#include "runtime/grad/Loops.h"
#include "runtime/grad/Model.h"
#include "runtime/grad/Parameters.h"

#include <algorithm>

using namespace tenon::runtime;

tenon_tape::tenon_tape(const tenon_context_options &options)
    : options(options), singleLoops(usableSingleLoops().data()), arena(options.allocator) {}

tenon_status tenon_tape::failInWords(tenon_status status, const char *pattern,
                                     Message::Arguments arguments) {
  return error.set(status, pattern, arguments);
}

tenon_status tenon_tape::failMemory() {
  return fail(TENON_OUT_OF_MEMORY, "the tape cannot allocate the memory that it needs");
}

// A handle is a generation, above a position in a table that counts from 1.
tenon_status tenon_tape::find(tenon_variable handle, const char *role, int32_t position,
                              Variable *&variable) {
  auto born = static_cast<uint32_t>(handle.id >> 32);
  uint32_t index = static_cast<uint32_t>(handle.id) - 1;
  const Table &table = born == 0 ? parameters : variables;
  if ((born == 0 || born == generation) && index < static_cast<uint32_t>(table.count)) {
    variable = table.items[index];
    return TENON_OK;
  }
  Message name;
  if (hasMessages)
    name.format(position < 0 ? "{0}" : "{0} {1}", {role, position});
  if (born != 0 && born < generation)
    return fail(TENON_STALE,
                "{0} is from before tenon_tape_reset(); to keep a value, copy it out before the "
                "reset and create a new variable after it",
                {name.text()});
  return fail(TENON_INVALID_ARGUMENT, "{0} is not a variable of this tape", {name.text()});
}

tenon_status tenon_tape::findParameter(tenon_variable handle, int32_t position,
                                       Parameter *&parameter) {
  Variable *variable = nullptr;
  if (tenon_status status = find(handle, "parameter", position, variable))
    return status;
  if (!variable->isParameter)
    return fail(TENON_INVALID_ARGUMENT,
                "only parameters can change; make this one with tenon_parameter_create()");
  parameter = static_cast<Parameter *>(variable);
  return TENON_OK;
}

tenon_status tenon_tape::reserve(Table &table, int64_t more) {
  int64_t needed = table.count + more;
  if (needed <= table.capacity)
    return TENON_OK;
  int64_t capacity = std::clamp<int64_t>(2 * needed, 64, INT32_MAX);
  auto **items = static_cast<Variable **>(
      needed <= capacity ? allocateFrom(options.allocator, capacity * int64_t{sizeof(void *)})
                         : nullptr);
  if (!items)
    return failMemory();
  std::copy(table.begin(), table.end(), items);
  releaseTo(options.allocator, static_cast<void *>(table.items));
  table.items = items;
  table.capacity = static_cast<int32_t>(capacity);
  return TENON_OK;
}

bool tenon_tape::needsRecord(std::span<Variable *const> inputs) const {
  return isRecording && std::ranges::any_of(inputs, &Variable::needsGradient);
}

void tenon_tape::append(Record &record) {
  for (Variable &output : record.outputs)
    output.needsGradient = isDifferentiable(output.value.dtype);
  record.recordedAt = clock;
  record.previous = lastRecord;
  lastRecord = &record;
}

void tenon_tape::publish(std::span<Variable> created, tenon_variable *handles) {
  for (Variable &variable : created) {
    variables.items[variables.count++] = &variable;
    *handles++ = {uint64_t{generation} << 32 | static_cast<uint32_t>(variables.count)};
  }
}

/// `fallback` serves unless the options name an allocator.
static tenon_status createTape(const tenon_context_options *options, tenon_allocator fallback,
                               tenon_tape **tape) {
  if (!tape)
    return TENON_INVALID_ARGUMENT;
  *tape = nullptr;
  tenon_context_options settings = {};
  if (!readOptions(options, settings))
    return TENON_INVALID_ARGUMENT;
  settings.size = sizeof(settings);
  if (!settings.allocator.call)
    settings.allocator = fallback;
  if (!settings.allocator.call)
    return TENON_INVALID_ARGUMENT;
  void *block = allocateFrom(settings.allocator, sizeof(tenon_tape));
  if (!block)
    return TENON_OUT_OF_MEMORY;
  *tape = new (block) tenon_tape(settings);
  return TENON_OK;
}

tenon_status(tenon_tape_create)(const tenon_context_options *options, tenon_tape **tape) {
  return createTape(options, orHeap(nullptr), tape);
}

tenon_status tenon_tape_create_with_allocator(const tenon_context_options *options,
                                              tenon_tape **tape) {
  return createTape(options, {}, tape);
}

void tenon_tape_destroy(tenon_tape *tape) {
  if (!tape)
    return;
  tenon_allocator allocator = tape->options.allocator;
  destroyModels(*tape);
  dropParameters(*tape, 0);
  releaseTo(allocator, static_cast<void *>(tape->parameters.items));
  releaseTo(allocator, static_cast<void *>(tape->variables.items));
  tape->~tenon_tape();
  releaseTo(allocator, tape);
}

const char *tenon_tape_error(const tenon_tape *tape) {
  return tape ? tape->error.text() : "the tape is null";
}

void tenon_tape_reset(tenon_tape *tape) {
  if (!tape)
    return;
  keepStates(*tape);
  tape->generation = std::max<uint32_t>(tape->generation + 1, 1);
  tape->variables.count = 0;
  tape->lastRecord = nullptr;
  tape->arena.reset();
}

void tenon_tape_set_recording(tenon_tape *tape, int on) {
  if (tape)
    tape->isRecording = on;
}

void tenon_tape_zero_gradients(tenon_tape *tape) {
  if (!tape)
    return;
  for (const Table &table : {tape->parameters, tape->variables})
    for (Variable *variable : table)
      variable->hasGradient = false;
}
