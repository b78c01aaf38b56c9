// Calls a model on variables, and goes back through the record of such a call.
#include "runtime/core/Allocator.h"
#include "runtime/core/MissingInputs.h"
#include "runtime/core/Shapes.h"
#include "runtime/grad/Backward.h"
#include "runtime/grad/Model.h"
#include "runtime/grad/Variables.h"

#include <algorithm>
#include <cstring>
#include <utility>

using namespace tenon::runtime;

namespace {

/// Its inputs are all those of the function that ran: the parameters too.
struct CallRecord : Record {
  tenon_model *model;
  int64_t *dims; ///< With room for those that only backward has.
  void *saved;
};

tenon_status failInContext(tenon_model &model, tenon_status status) {
  return model.tape->fail(status, "module \"{0}\": {1}",
                          {model.module->name, model.context->error.asCause()});
}

/// Lends the context the function's prepared values, if this call is likely not to be the only one
/// before the next update. Otherwise they pass through the workspace, and stay in the cache.
tenon_status lendPrepared(tenon_model &model, int32_t function) {
  model.context->prepared = nullptr;
  model.context->isPrepared = false;
  const int64_t *sizes =
      model.module->gradient ? TENON_SINCE_ABI_2(model.module, gradient->prepared_sizes) : nullptr;
  if (!sizes || !sizes[function])
    return TENON_OK;
  Prepared &prepared = model.prepared[function];
  uint64_t version = 0;
  for (const Parameter *parameter : model.parameters)
    version = std::max(version, parameter->changedAt);
  if (std::exchange(prepared.version, version) != version) {
    prepared.wasRepeated = prepared.isRepeated;
    prepared.isFilled = prepared.wasCalled = false;
  }
  prepared.isRepeated = std::exchange(prepared.wasCalled, true);
  if (!prepared.isRepeated && !prepared.wasRepeated)
    return TENON_OK;
  if (!prepared.memory)
    prepared.memory =
        static_cast<char *>(allocateFrom(model.tape->options.allocator, sizes[function]));
  model.context->prepared = prepared.memory;
  model.context->isPrepared = prepared.isFilled;
  return prepared.memory ? tenon_status{TENON_OK} : model.tape->failMemory();
}

tenon_status run(tenon_model &model, int32_t function, const int64_t *dims) {
  if (tenon_status status = lendPrepared(model, function))
    return status;
  tenon_status status =
      tenon_call_dense(model.context, model.module, function, dims, model.buffers);
  model.prepared[function].isFilled |= model.context->prepared && !status;
  return status ? failInContext(model, status) : tenon_status{TENON_OK};
}

/// For each cotangent that backward takes, its output of forward.
std::span<const int32_t> sourcesOf(const tenon_module &module) {
  int32_t count = module.functions[TENON_FUNCTION_BACKWARD].input_count -
                  module.functions[TENON_FUNCTION_FORWARD].input_count - 1;
  return {module.gradient->sources, static_cast<size_t>(count)};
}

/// For each gradient that backward gives, its input of forward.
std::span<const int32_t> targetsOf(const tenon_module &module) {
  int32_t count = module.functions[TENON_FUNCTION_BACKWARD].output_count;
  return {module.gradient->targets, static_cast<size_t>(count)};
}

bool contains(std::span<const int32_t> positions, int32_t position) {
  return std::ranges::find(positions, position) != positions.end();
}

tenon_status checkCall(tenon_tape &tape, const Record &record, uint64_t pass) {
  const tenon_module &module = *static_cast<const CallRecord &>(record).model->module;
  const tenon_function &function = module.functions[module.gradient ? TENON_FUNCTION_FORWARD : 0];
  for (int32_t index = 0; index < std::ssize(record.inputs); ++index) {
    const Variable &input = *record.inputs[index];
    bool isWeight =
        index >= function.input_count - (module.gradient ? module.gradient->parameter_count : 0);
    if (input.needsGradient && !isWeight &&
        !(module.gradient && contains(targetsOf(module), index)))
      return tape.fail(TENON_NO_GRADIENT,
                       "module \"{0}\": {1} needs a gradient that was not compiled; add \"{2}\" to "
                       "--grad",
                       {module.name, TensorName{&function, index}, function.tensors[index].name});
    if (input.changedAt > record.recordedAt)
      return tape.fail(TENON_STALE,
                       "module \"{0}\": parameter \"{1}\" has changed since the call was recorded; "
                       "run backward before a step, an assignment or a load",
                       {module.name, static_cast<const Parameter &>(input).info.name});
  }
  // Some input needed a gradient, so by now the module is known to have them.
  for (int32_t index = 0; index < std::ssize(record.outputs); ++index)
    if (record.outputs[index].visitedAt == pass && !contains(sourcesOf(module), index))
      return tape.fail(TENON_NO_GRADIENT,
                       "module \"{0}\": {1} has no gradient; with --loss only the loss has one",
                       {module.name, TensorName{&function, function.input_count + index}});
  return TENON_OK;
}

tenon_status propagateCall(Backward &backward, const Record &record) {
  const auto &call = static_cast<const CallRecord &>(record);
  tenon_model &model = *call.model;
  void **buffer = model.buffers;
  for (const Variable *input : call.inputs)
    *buffer++ = input->data();
  const tenon_function &function = model.module->functions[TENON_FUNCTION_BACKWARD];
  const int32_t *dim =
      function.input_dims + countAxes(function.tensors, static_cast<int32_t>(call.inputs.size()));
  for (int32_t source : sourcesOf(*model.module)) {
    Variable &output = call.outputs[source];
    if (!backward.materialize(output))
      return model.tape->failMemory();
    *buffer++ = output.gradient;
    for (int32_t axis = 0; axis < output.value.rank; ++axis, ++dim)
      if (*dim >= 0)
        call.dims[*dim] = output.value.shape[axis];
  }
  *buffer++ = call.saved;
  void **gradients = buffer;
  for (int32_t target : targetsOf(*model.module)) {
    *buffer = backward.beginPart(*call.inputs[target]);
    if (!*buffer++)
      return model.tape->failMemory();
  }
  if (tenon_status status = run(model, TENON_FUNCTION_BACKWARD, call.dims))
    return status;
  for (int32_t target : targetsOf(*model.module))
    backward.endPart(*call.inputs[target], static_cast<char *>(*gradients++));
  return TENON_OK;
}

constexpr Record::Rules callRules = {checkCall, propagateCall};

tenon_status refuseEvaluation(tenon_tape &tape, const Record &record, uint64_t) {
  return tape.fail(TENON_NO_GRADIENT,
                   "module \"{0}\" was called with training off, and that has no backward pass",
                   {record.name});
}

/// Such a call is recorded only so that a gradient cannot vanish in it unseen.
constexpr Record::Rules evaluationRules = {refuseEvaluation, nullptr};

/// One call of a model. Its steps are taken in order, and what they take from the arena is given
/// back unless all succeed.
class ModelCall {
public:
  explicit ModelCall(tenon_model &model)
      : model(model), tape(*model.tape), context(*model.context), plain(*model.module->functions),
        hasLoss(model.hasLoss()), scratch(tape.arena) {}

  tenon_status checkCounts(int32_t inputCount, int32_t outputCount) {
    givesLoss = hasLoss && inputCount == plain.input_count + 1;
    if (inputCount == plain.input_count + givesLoss &&
        outputCount == plain.output_count + givesLoss)
      return tape.reserve(tape.variables, outputCount);
    return tape.fail(TENON_INVALID_ARGUMENT,
                     "module \"{0}\": the counts of inputs and outputs are {1} and {2}, but must "
                     "be {3} and {4}{5}",
                     {model.module->name, inputCount, outputCount, plain.input_count,
                      plain.output_count, hasLoss ? ", or one more of each for the loss" : ""});
  }

  tenon_status findInputs(const tenon_variable *handles) {
    size_t count = model.firstState() + model.states.size() + model.parameters.size();
    auto *first = tape.make<Variable *>(static_cast<int64_t>(count));
    if (!first)
      return tape.failMemory();
    inputs = {first, count};
    for (int32_t index = 0; index < plain.input_count + givesLoss; ++index)
      if (tenon_status status = tape.find(handles[index], "input", index, inputs[index]))
        return status;
    std::ranges::copy(model.parameters, inputs.last(model.parameters.size()).begin());
    for (Variable **input = first + model.firstState(); const CarriedState &state : model.states)
      if (tenon_status status = readState(tape, state, *input++))
        return status;
    return TENON_OK;
  }

  /// The model's own function is the faster, but has its weights built in and saves nothing.
  tenon_status chooseFunction() {
    bool hasTwoModes = model.module->function_count > TENON_FUNCTION_EVALUATE;
    if (model.module->gradient &&
        (std::ssize(inputs) > plain.input_count || hasTwoModes || tape.needsRecord(inputs)))
      function = model.isEvaluating ? TENON_FUNCTION_EVALUATE : TENON_FUNCTION_FORWARD;
    if (tenon_status status = bindInputs())
      return status;
    isRecorded = tape.needsRecord(inputs);
    return TENON_OK;
  }

  tenon_status runFunction(tenon_variable *handles) {
    const tenon_function &callee = this->callee();
    bool saves = function == TENON_FUNCTION_FORWARD;
    int32_t count = callee.output_count - saves;
    auto *first = tape.make<Variable>(count);
    if (!first)
      return tape.failMemory();
    std::span outputs(first, count);
    if (tenon_status status = shapeOutputs(outputs, context.outputExtents))
      return status;
    void **buffer = model.buffers;
    for (const Variable *input : inputs)
      *buffer++ = input->data();
    for (const Variable &output : outputs)
      *buffer++ = output.data();

    // What is needed only for going back comes last, so that it can be given back otherwise.
    Arena::Mark beforeSaved = tape.arena.mark();
    void *saved = saves ? *buffer = tape.arena.take(context.operands[operandCount(callee) - 1].size)
                        : nullptr;
    auto *record = tape.make<CallRecord>();
    auto *dims = tape.make<int64_t>(
        model.module->functions[saves ? int32_t{TENON_FUNCTION_BACKWARD} : function].dim_count);
    if ((saves && !saved) || !record || !dims)
      return tape.failMemory();
    std::copy_n(context.dims, callee.dim_count, dims);
    if (tenon_status status = run(model, function, dims))
      return status;
    if (!isRecorded)
      tape.arena.rewind(beforeSaved);
    if (callee.has_sizes)
      if (tenon_status status = takeRealShapes(outputs))
        return status;

    std::span<Variable> next = outputs.last(model.states.size());
    for (size_t index = 0; index < next.size(); ++index)
      if (tenon_status status = reserveFor(tape, model.states[index], next[index]))
        return status;

    if (isRecorded) {
      const Record::Rules *rules = model.isEvaluating ? &evaluationRules : &callRules;
      *record = {{rules, model.module->name, inputs, outputs, {}, {}, {}}, &model, dims, saved};
      tape.append(*record);
    }
    for (size_t index = 0; index < next.size(); ++index) {
      next[index].needsGradient &= model.states[index].passesGradient && !model.isEvaluating;
      writeState(tape, model.states[index], next[index]);
    }
    scratch.keep();
    tape.publish(outputs.first(plain.output_count + givesLoss), handles);
    return TENON_OK;
  }

private:
  const tenon_function &callee() const { return model.module->functions[function]; }

  tenon_status shapeOutputs(std::span<Variable> outputs, const int64_t *extents) {
    const tenon_tensor_info *info = callee().tensors + callee().input_count;
    for (Variable &output : outputs) {
      if (tenon_status status = shapeVariable(tape, output, info->dtype, {extents, info->rank}))
        return status;
      extents += info++->rank;
    }
    return TENON_OK;
  }

  /// An output keeps its memory, but an unbounded one has to leave the context's.
  tenon_status takeRealShapes(std::span<Variable> outputs) {
    const int64_t *extents = findRealExtents(context);
    int32_t position = callee().input_count;
    for (Variable &output : outputs) {
      const tenon_tensor_info &info = callee().tensors[position];
      bool isInContext = std::count(info.shape, info.shape + info.rank, TENON_UNBOUNDED) > 0;
      if (tenon_status status = shapeVariable(tape, output, info.dtype, {extents, info.rank},
                                              isInContext ? nullptr : output.data()))
        return status;
      if (isInContext)
        memcpy(output.data(), context.buffers[position], output.size);
      extents += info.rank;
      ++position;
    }
    return TENON_OK;
  }

  /// An input that is null is a new state, or a target that was left out. Zeros suit every loss.
  tenon_status bindInputs() {
    tenon_tensor missing = {};
    missing.rank = -1;
    for (size_t index = 0; index < inputs.size(); ++index)
      model.views[index] = inputs[index] ? inputs[index]->value : missing;
    if (std::ranges::find(inputs, nullptr) != inputs.end())
      inferInputs(context, callee(), model.views);
    if (tenon_status status =
            tenon::runtime::bindInputs(context, callee(), model.views, callee().input_count))
      return failInContext(model, status);
    for (size_t index = 0; index < inputs.size(); ++index)
      if (const tenon_tensor &view = model.views[index]; !inputs[index])
        if (tenon_status status =
                makeZeros(tape, view.dtype, {view.shape, view.rank}, inputs[index]))
          return status;
    return TENON_OK;
  }

  tenon_model &model;
  tenon_tape &tape;
  tenon_context &context;
  const tenon_function &plain;
  bool hasLoss;
  Scratch scratch;

  bool givesLoss = false;
  bool isRecorded = false;
  int32_t function = TENON_FUNCTION_MODEL;
  std::span<Variable *> inputs;
};

} // namespace

tenon_status tenon_model_call(tenon_model *model, const tenon_variable *inputs, int32_t input_count,
                              tenon_variable *outputs, int32_t output_count) {
  if (!model || !enter(model->tape))
    return TENON_INVALID_ARGUMENT;
  ModelCall call(*model);
  if (tenon_status status = call.checkCounts(input_count, output_count))
    return status;
  if (input_count && !inputs)
    return model->tape->failNull("inputs");
  if (output_count && !outputs)
    return model->tape->failNull("outputs");
  if (tenon_status status = call.findInputs(inputs))
    return status;
  if (tenon_status status = call.chooseFunction())
    return status;
  return call.runFunction(outputs);
}
