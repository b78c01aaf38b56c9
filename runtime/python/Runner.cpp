// Matches arguments to inputs, lends each call a context, and runs it without the GIL.
#include "runtime/python/Runner.h"

#include "runtime/core/MissingInputs.h"
#include "tenon/device.h"

#include <cstring>
#include <map>
#include <unistd.h>

namespace tenon::python {
namespace {

/// Models that ask for the same number of threads share a pool, so that idle workers do not spin
/// against busy ones. They are never destroyed, as a daemon thread may be in a call at exit. The
/// child of a fork makes its own, since those that it inherits have no workers.
tenon_executor getExecutor(int32_t threads) {
  if (threads == 1)
    return {};
  static std::map<std::pair<pid_t, int32_t>, tenon_thread_pool *> pools;
  tenon_thread_pool *&pool = pools[{getpid(), threads}];
  if (!pool)
    if (tenon_status status = tenon_thread_pool_create(threads, nullptr, &pool))
      raiseStatus(status, ("cannot start " + std::to_string(threads) + " threads").c_str());
  return tenon_thread_pool_executor(pool);
}

nb::tuple makeTuple(int32_t size) {
  return nb::steal<nb::tuple>(checked(PyTuple_New(size)).release());
}

[[noreturn]] void refuseArguments(const tenon_function &function, const nb::str &problem) {
  std::string names;
  for (int32_t index = 0; index < function.input_count; ++index)
    names.append(index ? ", \"" : "\"").append(function.tensors[index].name).append("\"");
  raise(PyExc_TypeError, "%U; the model takes %s", problem.ptr(),
        names.empty() ? "no inputs" : names.c_str());
}

bool isTorchTensor(nb::handle value) {
  return PyType_HasFeature(Py_TYPE(value.ptr()), Py_TPFLAGS_HEAPTYPE) &&
         nb::hasattr(value.type(), "_version");
}

nb::tuple listOutputs(const tenon_function &function, nb::handle out) {
  bool isSequence = nb::isinstance<nb::tuple>(out) || nb::isinstance<nb::list>(out);
  nb::tuple outputs = isSequence ? nb::tuple(out) : nb::make_tuple(out);
  if (outputs.size() != size_t(function.output_count))
    raise(PyExc_TypeError, "out must have an array for each of the model's %d outputs, but has %zu",
          function.output_count, outputs.size());
  return outputs;
}

} // namespace

class Runner::Lease {
public:
  explicit Lease(Runner &runner) : runner(runner), turn(runner.turn, std::defer_lock) {
    if (runner.library.getModule().functions->state_count && !turn.try_lock()) {
      nb::gil_scoped_release unlocked; // Whoever has the turn needs the GIL to finish.
      turn.lock();
    }
    if (runner.idle.empty()) {
      context = runner.createContext();
    } else {
      context = std::move(runner.idle.back());
      runner.idle.pop_back();
    }
  }
  ~Lease() { runner.idle.push_back(std::move(context)); }

  tenon_context *get() const { return context.get(); }

  /// The outputs of the call just made, each in its real shape instead of that of its view.
  nb::tuple trim(int32_t index, const nb::tuple &outputs, const tenon_tensor *views) const {
    const tenon_function &function = runner.library.getFunction(index);
    nb::list trimmed;
    for (int32_t output = 0; size_t(output) < outputs.size(); ++output) {
      const tenon_tensor_info *info = &function.tensors[function.input_count + output];
      if (index == TENON_FUNCTION_FORWARD &&
          output == function.output_count - 1) { // What it saved.
        trimmed.append(outputs[output]);
        continue;
      }
      if (std::count(info->shape, info->shape + info->rank, TENON_UNBOUNDED)) {
        tenon_tensor view;
        check(tenon_context_get_output(get(), output, &view));
        trimmed.append(copyArray(view));
        continue;
      }
      const tenon_tensor &largest = views[output];
      int64_t shape[TENON_MAX_RANK];
      check(tenon_context_output_shape(get(), output, shape));
      bool isFull = std::equal(shape, shape + largest.rank, largest.shape);
      trimmed.append(isFull ? nb::object(outputs[output]) : copyStart(largest, shape));
    }
    return nb::tuple(trimmed);
  }

  void check(tenon_status status) const {
    if (status)
      raiseStatus(status, context.error());
  }

private:
  Runner &runner;
  std::unique_lock<std::mutex> turn;
  Context context;
};

Runner::Runner(const Library &library, int32_t threads, const char *wanted)
    : library(library), variant(wanted) {
  options.executor = getExecutor(threads);
  variant = idle.emplace_back(createContext()).variant();
  for (int32_t index = 0; index < library.getModule().function_count; ++index) {
    const tenon_function &function = library.getFunction(index);
    nb::dict &byName = positions.emplace_back();
    // Of two with one name, the first is the model's own.
    for (int32_t input = function.input_count - 1; input >= 0; --input)
      byName[function.tensors[input].name] = input;
  }
}

Context Runner::createContext() {
  idle.reserve(++contextCount); // A lease must be able to end without memory.
  ContextOptions chosen = options;
  chosen.cpu_variant = variant.empty() ? nullptr : variant.c_str();
  Context context;
  if (tenon_status status = context.create(library.getModule(), chosen))
    raiseStatus(status, library.getModule().device ? tenon_device_error() : nullptr);
  return context;
}

nb::tuple Runner::bind(int32_t index, const nb::tuple &positional, const nb::dict &named) const {
  const tenon_function &function = library.getFunction(index);
  size_t count = function.input_count;
  if (positional.size() == count && named.empty())
    return positional;
  if (positional.size() > count)
    refuseArguments(function, nb::str("{} inputs are given").format(positional.size()));

  nb::tuple inputs = makeTuple(function.input_count);
  for (size_t position = 0; position < positional.size(); ++position)
    PyTuple_SET_ITEM(inputs.ptr(), position, nb::object(positional[position]).release().ptr());
  for (auto [name, value] : named) {
    nb::object found = positions[index].get(name, nb::none());
    if (found.is_none())
      refuseArguments(function, nb::str("there is no input \"{}\"").format(name));
    auto position = nb::cast<size_t>(found);
    if (position < positional.size())
      refuseArguments(function, nb::str("input \"{}\" is given twice").format(name));
    PyTuple_SET_ITEM(inputs.ptr(), position, value.inc_ref().ptr());
  }
  for (size_t position = 0; position < count; ++position)
    if (!PyTuple_GET_ITEM(inputs.ptr(), position))
      refuseArguments(function,
                      nb::str("input \"{}\" is missing").format(function.tensors[position].name));
  return inputs;
}

nb::object Runner::call(const nb::args &positional, const nb::kwargs &named) {
  // The dictionary is this call's own. If the model has an input called "out", that is meant.
  nb::object out = nb::none();
  if (!named.empty() && !positions[0].contains("out") && named.contains("out")) {
    out = named["out"];
    nb::del(named["out"]);
  }
  // The model's own function has its weights built in.
  if (!named.empty() && library.getModule().gradient)
    for (auto [name, value] : named)
      if (!positions[0].contains(name) && positions[TENON_FUNCTION_FORWARD].contains(name))
        return nb::find(this).attr("_call_trained")(positional, named, out);
  nb::tuple outputs = run(TENON_FUNCTION_MODEL, bind(TENON_FUNCTION_MODEL, positional, named), out);
  return outputs.size() == 1 ? nb::object(outputs[0]) : std::move(outputs);
}

nb::tuple Runner::run(int32_t index, const nb::tuple &inputs, nb::handle out) {
  const tenon_function &function = library.getFunction(index);
  int32_t inputCount = function.input_count, outputCount = function.output_count;
  if (inputs.size() != size_t(inputCount))
    refuseArguments(function, nb::str("{} inputs are given").format(inputs.size()));
  auto views = std::make_unique_for_overwrite<tenon_tensor[]>(inputCount + outputCount);
  tenon_tensor *results = views.get() + inputCount;
  std::vector<nb::object> owners(inputCount + outputCount);
  auto borrow = [&](int32_t position, nb::handle value, Access access) {
    owners[position] = borrowArray(value, function.tensors[position], access, views[position]);
  };
  for (int32_t input = 0; input < inputCount; ++input)
    borrow(input, inputs[input], Access::Read);
  nb::tuple outputs = out.is_none() ? makeTuple(outputCount) : listOutputs(function, out);
  for (int32_t output = 0; output < outputCount && !out.is_none(); ++output)
    borrow(inputCount + output, outputs[output], Access::Write);

  // PyTorch finds by a tensor's version that a value which it saved for a gradient has changed.
  for (int32_t output = 0; output < outputCount && !out.is_none(); ++output)
    if (nb::object tensor = outputs[output]; isTorchTensor(tensor))
      nb::module_::import_("torch.autograd.graph").attr("increment_version")(tensor);

  Lease context(*this);
  if (out.is_none()) {
    context.check(
        tenon_infer_function(context.get(), index, views.get(), inputCount, results, outputCount));
    for (int32_t output = 0; output < outputCount; ++output) {
      bool isSaved = index == TENON_FUNCTION_FORWARD && output == outputCount - 1;
      PyTuple_SET_ITEM(outputs.ptr(), output,
                       allocateArray(results[output], isSaved).release().ptr());
    }
  }
  // The number is taken now, so that calls that overlap have different ones.
  tenon_seed own = seed;
  seed.call += index != TENON_FUNCTION_BACKWARD;
  tenon_status status = tenon_context_set_seed(context.get(), own.seed, own.call);
  if (!status) {
    nb::gil_scoped_release unlocked;
    status =
        tenon_call_function(context.get(), index, views.get(), inputCount, results, outputCount);
  }
  if (status && index != TENON_FUNCTION_BACKWARD && seed.seed == own.seed &&
      seed.call == own.call + 1)
    seed = own;
  context.check(status);
  return function.has_sizes ? context.trim(index, outputs, results) : outputs;
}

nb::object Runner::copyInput(int32_t index, int32_t position, nb::handle value) const {
  tenon_tensor view;
  nb::object owner =
      borrowArray(value, library.getFunction(index).tensors[position], Access::Read, view);
  return copyArray(view);
}

nb::tuple Runner::fillInputs(int32_t index, const nb::tuple &inputs) {
  const tenon_function &function = library.getFunction(index);
  if (inputs.size() != size_t(function.input_count))
    refuseArguments(function, nb::str("{} inputs are given").format(inputs.size()));
  std::vector<tenon_tensor> views(inputs.size());
  for (size_t input = 0; input < inputs.size(); ++input)
    if (inputs[input].is_none())
      views[input].rank = -1;
    else
      borrowArray(inputs[input], function.tensors[input], Access::Read, views[input]);
  runtime::inferInputs(*Lease(*this).get(), function, views.data());
  nb::list filled(inputs);
  for (size_t input = 0; input < inputs.size(); ++input)
    if (inputs[input].is_none()) {
      filled[input] = allocateArray(views[input], /*mustAlign=*/false);
      memset(views[input].data, 0, tenon_tensor_size(&views[input]));
    }
  return nb::tuple(filled);
}

void Runner::resetStates() {
  Lease context(*this);
  context.check(tenon_context_reset(context.get()));
}

nb::dict Runner::getStates() {
  const tenon_function &model = library.getFunction(TENON_FUNCTION_MODEL);
  Lease context(*this);
  nb::dict values;
  for (int32_t index = 0; index < model.state_count; ++index) {
    tenon_tensor view;
    context.check(tenon_context_get_state(context.get(), index, &view));
    values[model.states[index].info.name] = copyArray(view);
  }
  return values;
}

void Runner::setStates(const nb::dict &values) {
  const tenon_function &model = library.getFunction(TENON_FUNCTION_MODEL);
  struct Assignment {
    int32_t index;
    tenon_tensor view;
    nb::object owner;
  };
  std::vector<Assignment> assignments;
  for (int32_t index = 0; index < model.state_count; ++index) {
    const tenon_tensor_info &info = model.states[index].info;
    if (!values.contains(info.name))
      continue;
    Assignment &next = assignments.emplace_back(Assignment{index, {}, {}});
    next.owner = borrowArray(values[info.name], info, Access::Read, next.view);
  }
  Lease context(*this);
  for (const Assignment &assignment : assignments)
    context.check(tenon_context_set_state(context.get(), assignment.index, &assignment.view));
}

} // namespace tenon::python
