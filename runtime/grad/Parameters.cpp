// Adds, finds, assigns and frees parameters.
#include "runtime/grad/Parameters.h"

#include "runtime/core/Allocator.h"
#include "runtime/core/Layout.h"
#include "runtime/grad/Variables.h"

#include <algorithm>
#include <cstring>

namespace tenon::runtime {

Parameter *lookUpParameter(const tenon_tape &tape, const char *scope, const char *name,
                           int32_t guess) {
  int64_t count = tape.parameters.count;
  for (int64_t index = guess; index < guess + count; ++index) {
    Parameter &parameter = tape.parameter(static_cast<int32_t>(index % count));
    if (strcmp(parameter.info.name, name) == 0 && strcmp(parameter.info.scope, scope) == 0)
      return &parameter;
  }
  return nullptr;
}

tenon_status addParameter(tenon_tape &tape, const char *scope, const char *name,
                          const tenon_tensor &value, Parameter *&parameter, bool isBuffer) {
  if (tenon_status status = tape.reserve(tape.parameters, 1))
    return status;
  int64_t size = tenon_tensor_size(&value);
  auto scopeSize = static_cast<int64_t>(strlen(scope) + 1);
  auto nameSize = static_cast<int64_t>(strlen(name) + 1);
  int64_t valueAt = alignUp(sizeof(Parameter)), gradientAt = valueAt + alignUp(size);
  int64_t scopeAt = gradientAt + (isBuffer ? 0 : size), nameAt = scopeAt + scopeSize;
  auto *block = static_cast<char *>(allocateFrom(tape.options.allocator, nameAt + nameSize));
  if (!block)
    return tape.fail(TENON_OUT_OF_MEMORY, "cannot allocate {0} bytes for parameter \"{1}\"",
                     {nameAt + nameSize, name});
  copyView(tape, value, block + valueAt);
  memcpy(block + scopeAt, scope, scopeSize);
  memcpy(block + nameAt, name, nameSize);

  parameter = new (block) Parameter();
  parameter->value = tenon_tensor_view(block + valueAt, value.dtype, value.rank, value.shape);
  parameter->size = size;
  parameter->gradient = isBuffer ? nullptr : block + gradientAt;
  parameter->needsGradient = parameter->isLeaf = !isBuffer;
  parameter->isParameter = true;
  tape.parameters.items[tape.parameters.count++] = parameter;
  parameter->info = {
      {static_cast<uint64_t>(tape.parameters.count)}, block + scopeAt, block + nameAt, isBuffer};
  return TENON_OK;
}

void dropParameters(tenon_tape &tape, int32_t count) {
  while (tape.parameters.count > count) {
    Parameter &parameter = tape.parameter(--tape.parameters.count);
    for (char *moment : parameter.moments)
      releaseTo(tape.options.allocator, moment);
    releaseTo(tape.options.allocator, parameter.master);
    releaseTo(tape.options.allocator, &parameter);
  }
}

void forgetMaster(Parameter &parameter) {
  if (parameter.master)
    memset(parameter.master, 0, masterSize(parameter));
}

tenon_status reserveState(tenon_tape &tape, Parameter &parameter, Optimizer optimizer) {
  auto reserve = [&](char *&memory, int64_t size) {
    memory = memory ? memory : static_cast<char *>(allocateFrom(tape.options.allocator, size));
    return memory ? tenon_status{TENON_OK}
                  : tape.fail(TENON_OUT_OF_MEMORY,
                              "cannot allocate {0} bytes of optimizer state for parameter \"{1}\"",
                              {size, parameter.info.name});
  };
  if (!parameter.master && masterSize(parameter)) {
    if (tenon_status status = reserve(parameter.master, masterSize(parameter)))
      return status;
    forgetMaster(parameter);
  }
  for (char *&moment : std::span(parameter.moments, momentCount(optimizer)))
    if (tenon_status status = reserve(moment, std::max<int64_t>(momentSize(parameter), 1)))
      return status;
  return TENON_OK;
}

} // namespace tenon::runtime

using namespace tenon::runtime;

tenon_status tenon_parameter_create(tenon_tape *tape, const char *name, const tenon_tensor *value,
                                    tenon_variable *parameter) {
  if (!enter(tape))
    return TENON_INVALID_ARGUMENT;
  if (!name || !parameter)
    return tape->failNull(name ? "parameter" : "name");
  if (tenon_status status = checkView(*tape, value, "value"))
    return status;
  if (tenon_status status = checkDifferentiable(*tape, value->dtype))
    return status;
  if (lookUpParameter(*tape, "", name))
    return tape->fail(TENON_INVALID_ARGUMENT, "there already is a parameter \"{0}\"", {name});
  Parameter *added = nullptr;
  if (tenon_status status = addParameter(*tape, "", name, *value, added))
    return status;
  *parameter = added->info.variable;
  return TENON_OK;
}

tenon_status tenon_parameter_assign(tenon_tape *tape, tenon_variable parameter,
                                    const tenon_tensor *value) {
  if (!enter(tape))
    return TENON_INVALID_ARGUMENT;
  Parameter *found = nullptr;
  if (tenon_status status = tape->findParameter(parameter, -1, found))
    return status;
  if (tenon_status status = checkViewFor(*tape, value, "value", *found))
    return status;
  if (found->size && Layout::of(*value).span().meets(Layout::of(found->value).span()))
    return tape->fail(TENON_OVERLAP,
                      "the value is a view of parameter \"{0}\" itself; copy it first",
                      {found->info.name});
  copyView(*tape, *value, found->data());
  forgetMaster(*found);
  found->changedAt = ++tape->clock;
  return TENON_OK;
}

int32_t tenon_tape_parameter_count(const tenon_tape *tape) {
  return tape ? tape->parameters.count : 0;
}

const tenon_parameter_info *tenon_tape_parameter(const tenon_tape *tape, int32_t index) {
  if (index < 0 || index >= tenon_tape_parameter_count(tape))
    return nullptr;
  return &tape->parameter(index).info;
}
