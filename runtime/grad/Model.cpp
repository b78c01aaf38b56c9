// Adds a module to a tape: gives it a context, and finds or makes its parameters.
#include "runtime/grad/Model.h"

#include "runtime/core/Allocator.h"
#include "runtime/core/Context.h"
#include "runtime/grad/Parameters.h"

#include <algorithm>
#include <cstring>

using namespace tenon::runtime;

namespace {

/// Compiled code takes any rank, but a variable is a tenon_tensor.
tenon_status checkRanks(tenon_tape &tape, const tenon_module &module) {
  for (const tenon_function &function : std::span(module.functions, module.function_count))
    for (const tenon_tensor_info &info : std::span(function.tensors, operandCount(function)))
      if (info.rank > TENON_MAX_RANK)
        return tape.fail(TENON_INVALID_ARGUMENT,
                         "module \"{0}\": \"{1}\" has rank {2}, but a variable's is at most {3}",
                         {module.name, info.name, info.rank, TENON_MAX_RANK});
  return TENON_OK;
}

/// Null if there is no memory.
tenon_model *allocateModel(tenon_tape &tape, const tenon_module &module) {
  int64_t operands = 0;
  for (const tenon_function &function : std::span(module.functions, module.function_count))
    operands = std::max<int64_t>(operands, operandCount(function));
  int64_t inputs = module.functions[module.gradient ? TENON_FUNCTION_FORWARD : 0].input_count;
  size_t parameters = module.gradient ? module.gradient->parameter_count : 0;
  size_t states = module.gradient ? TENON_SINCE_ABI_2(&module, gradient->state_count) : 0;
  int64_t viewsAt = alignUp(sizeof(tenon_model));
  int64_t statesAt = viewsAt + inputs * int64_t{sizeof(tenon_tensor)};
  int64_t buffersAt = statesAt + static_cast<int64_t>(states * sizeof(CarriedState));
  int64_t parametersAt = buffersAt + operands * int64_t{sizeof(void *)};
  auto *block = static_cast<char *>(allocateFrom(
      tape.options.allocator, parametersAt + static_cast<int64_t>(parameters * sizeof(void *))));
  if (!block)
    return nullptr;
  return new (block) tenon_model{&tape,
                                 tape.lastModel,
                                 &module,
                                 nullptr,
                                 {reinterpret_cast<Parameter **>(block + parametersAt), parameters},
                                 {new (block + statesAt) CarriedState[states](), states},
                                 reinterpret_cast<tenon_tensor *>(block + viewsAt),
                                 reinterpret_cast<void **>(block + buffersAt)};
}

/// Finds or makes the parameter for input `position` of forward, whose first value is at `offset`.
tenon_status bindParameter(tenon_model &model, const char *scope, int64_t position, int64_t offset,
                           bool isBuffer, Parameter *&parameter) {
  tenon_tape &tape = *model.tape;
  const tenon_module &module = *model.module;
  const tenon_tensor_info &info = module.functions[TENON_FUNCTION_FORWARD].tensors[position];
  parameter = lookUpParameter(tape, scope, info.name);
  if (!parameter) {
    const char *data = static_cast<const char *>(module.weights) + offset;
    tenon_tensor value = tenon_tensor_view(data, info.dtype, info.rank, info.shape);
    return addParameter(tape, scope, info.name, value, parameter, isBuffer);
  }
  tenon_dtype dtype = parameter->value.dtype;
  if (dtype != info.dtype || parameter->shape() != Extents{info.shape, info.rank})
    return tape.fail(
        dtype != info.dtype ? TENON_TYPE_MISMATCH : TENON_SHAPE_MISMATCH,
        "module \"{0}\": weight \"{1}\" is {2}, but scope \"{3}\" already has it as "
        "{4}{5}; choose another scope",
        {module.name, info.name, info.text, scope, tenon_dtype_name(dtype), parameter->shape()});
  if (bool(parameter->info.is_buffer) != isBuffer)
    return tape.fail(TENON_INVALID_ARGUMENT,
                     "module \"{0}\": \"{1}\" is a buffer in only one of it and scope \"{2}\"; "
                     "choose another scope",
                     {module.name, info.name, scope});
  return TENON_OK;
}

tenon_status bindParameters(tenon_model &model, const char *scope) {
  const tenon_gradient *gradient = model.module->gradient;
  int64_t first = model.firstState() + std::ssize(model.states);
  for (int32_t index = 0; index < std::ssize(model.parameters); ++index)
    if (tenon_status status =
            bindParameter(model, scope, first + index, gradient->parameter_offsets[index],
                          /*isBuffer=*/false, model.parameters[index]))
      return status;
  for (int32_t index = 0; index < std::ssize(model.states); ++index) {
    int32_t position = model.firstState() + index;
    int32_t targets = model.module->functions[TENON_FUNCTION_BACKWARD].output_count;
    model.states[index].passesGradient =
        std::count(gradient->targets, gradient->targets + targets, position) > 0;
    if (int64_t offset = gradient->state_offsets[index]; offset != TENON_NO_OFFSET)
      if (tenon_status status = bindParameter(model, scope, position, offset, /*isBuffer=*/true,
                                              model.states[index].buffer))
        return status;
  }
  return TENON_OK;
}

tenon_status prepare(tenon_model &model, const char *scope) {
  tenon_tape &tape = *model.tape;
  if (tenon_status status =
          createContext(model.module, &tape.options, tape.options.allocator, &model.context))
    return tape.fail(status, "cannot create a context for module \"{0}\": {1}",
                     {model.module->name, tenon_status_message(status)});
  for (const tenon_model *earlier = model.previous; earlier; earlier = earlier->previous)
    ++model.context->seed.seed;
  return bindParameters(model, scope);
}

void destroyLastModel(tenon_tape &tape) {
  tenon_model *model = tape.lastModel;
  tape.lastModel = model->previous;
  tenon_context_destroy(model->context);
  for (const CarriedState &state : model->states)
    releaseTo(tape.options.allocator, state.kept.data);
  for (const Prepared &prepared : model->prepared)
    releaseTo(tape.options.allocator, prepared.memory);
  releaseTo(tape.options.allocator, model);
}

} // namespace

void tenon::runtime::destroyModels(tenon_tape &tape) {
  while (tape.lastModel)
    destroyLastModel(tape);
}

tenon_status tenon_model_create(tenon_tape *tape, const tenon_module *module, const char *scope,
                                tenon_model **model) {
  if (model)
    *model = nullptr;
  if (!enter(tape))
    return TENON_INVALID_ARGUMENT;
  if (!module || !model)
    return tape->failNull(module ? "model" : "module");
  if (!TENON_RUNS_ABI(module->abi_version))
    return tape->fail(TENON_ABI_MISMATCH, tenon_status_message(TENON_ABI_MISMATCH));
  if (tenon_status status = checkRanks(*tape, *module))
    return status;
  tenon_model *created = allocateModel(*tape, *module);
  if (!created)
    return tape->failMemory();
  tape->lastModel = created;
  int32_t parameterCount = tape->parameters.count;
  if (tenon_status status = prepare(*created, scope ? scope : module->name)) {
    dropParameters(*tape, parameterCount);
    destroyLastModel(*tape);
    return status;
  }
  *model = created;
  return TENON_OK;
}

tenon_status tenon_model_set_training(tenon_model *model, int on) {
  if (!model || !enter(model->tape))
    return TENON_INVALID_ARGUMENT;
  // Going on with dropout and batch statistics would give a score that only looks right.
  if (!on && model->module->function_count <= TENON_FUNCTION_EVALUATE)
    return model->tape->fail(TENON_INVALID_ARGUMENT,
                             "module \"{0}\" has only one mode; compile it with --eval, or if its "
                             "modes do not differ use tenon_tape_set_recording()",
                             {model->module->name});
  model->isEvaluating = !on;
  return TENON_OK;
}

tenon_status tenon_model_set_seed(tenon_model *model, uint64_t seed, uint64_t call) {
  if (!model || !enter(model->tape))
    return TENON_INVALID_ARGUMENT;
  return tenon_context_set_seed(model->context, seed, call);
}

tenon_status tenon_model_get_seed(tenon_model *model, uint64_t *seed, uint64_t *call) {
  if (!model || !enter(model->tape))
    return TENON_INVALID_ARGUMENT;
  if (!seed || !call)
    return model->tape->failNull(seed ? "call" : "seed");
  return tenon_context_get_seed(model->context, seed, call);
}

tenon_status tenon_model_parameter(tenon_model *model, const char *name,
                                   tenon_variable *parameter) {
  if (!model || !enter(model->tape))
    return TENON_INVALID_ARGUMENT;
  if (!name || !parameter)
    return model->tape->failNull(name ? "parameter" : "name");
  auto take = [&](const Parameter *candidate) {
    bool isFound = candidate && strcmp(candidate->info.name, name) == 0;
    if (isFound)
      *parameter = candidate->info.variable;
    return isFound;
  };
  if (std::ranges::any_of(model->parameters, take) ||
      std::ranges::any_of(model->states, take, &CarriedState::buffer))
    return TENON_OK;
  return model->tape->fail(TENON_NO_GRADIENT,
                           "module \"{0}\" has no parameter \"{1}\"; only the weights that --grad "
                           "names are parameters",
                           {model->module->name, name});
}
