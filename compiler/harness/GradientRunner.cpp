// Sizes and fills the buffers of the two functions from the module's descriptor.
#include "compiler/harness/GradientRunner.h"

#include "compiler/dialect/ShapeRules.h"
#include "compiler/harness/Compare.h"
#include "compiler/import/NumPyNames.h"

#include "tenon/abi.h"

namespace tenon {
namespace {

HostTensor onesLike(const HostTensor &tensor) {
  HostTensor ones(tensor.getElementType(), tensor.getShape());
  for (int64_t position : llvm::seq(ones.getElementCount()))
    ones.set(position, 1);
  return ones;
}

SmallVector<void *> getBuffers(Tensors &tensors) {
  return llvm::map_to_vector(tensors, [](HostTensor &t) -> void * { return t.getMutableData(); });
}

/// Output `index` of the call just made in its real shape, given the `room` that the call had for
/// it.
llvm::Expected<HostTensor> readOutput(Runner &runner, int32_t index, const HostTensor &room) {
  const tenon_function &forward =
      runner.getLibrary().getModule()->functions[TENON_FUNCTION_FORWARD];
  const tenon_tensor_info *info = &forward.tensors[forward.input_count + index];
  tenon_tensor view = tenon_tensor_view(room.getData(), info->dtype, info->rank, info->shape);
  if (llvm::Error error =
          runner.check(llvm::is_contained(ArrayRef(info->shape, info->rank), TENON_UNBOUNDED)
                           ? tenon_context_get_output(runner.getContext(), index, &view)
                           : tenon_context_output_shape(runner.getContext(), index, view.shape)))
    return error;
  ArrayRef shape(view.shape, view.rank);
  HostTensor real(room.getElementType(), shape, view.data, nullptr);
  return HostTensor::from(room.getElementType(), shape, real.getBytes());
}

} // namespace

llvm::Expected<Tensors>
completeCotangents(ArrayRef<TensorFile> given, ArrayRef<std::string> names,
                   ArrayRef<HostTensor> outputs,
                   llvm::function_ref<HostTensor(const HostTensor &output)> makeUp) {
  if (given.size() > outputs.size())
    return makeError("{0} cotangents are given, but the model takes one for each of: {1}",
                     given.size(), llvm::join(names, ", "));
  Tensors cotangents;
  for (auto [file, name, output] : llvm::zip(given, names, outputs)) {
    if (ElementType type = file.tensor.getElementType(); type != output.getElementType())
      return makeError("{0}: {1}", file.path,
                       explainWrongType(type, "output \"" + name + '"', output.getElementType()));
    if (file.tensor.getShape() != output.getShape())
      return makeError("{0}: the file holds {1}, but the cotangent of \"{2}\" must be {3}",
                       file.path, describeType(file.tensor), name, describeType(output));
    cotangents.push_back(file.tensor);
  }
  for (const HostTensor &output : outputs.drop_front(given.size()))
    cotangents.push_back(makeUp(output));
  return cotangents;
}

llvm::Expected<Tensors> GradientRunner::allocateOutputs(int32_t index,
                                                        ArrayRef<HostTensor> inputs) {
  const tenon_function &function = runner.getLibrary().getModule()->functions[index];
  dims.resize(function.dim_count);
  const int32_t *dim = function.input_dims;
  size_t extentCount = size_t(function.output_count) * TENON_MAX_RANK;
  for (const HostTensor &input : inputs)
    for (int64_t extent : input.getShape()) {
      if (*dim >= 0)
        dims[*dim] = extent;
      extentCount += *dim++ == TENON_DERIVED_EXTENT;
    }

  std::vector<int64_t> storage(extentCount);
  int64_t workspaceSize = 0;
  if (tenon_fault fault = {}; function.measure(dims.data(), storage.data(), &workspaceSize, &fault))
    return llvm::createStringError(fillInValues(fault.message, toShape(fault.values)));
  ArrayRef<int64_t> extents = storage;
  Tensors outputs;
  for (const tenon_tensor_info &output :
       ArrayRef(function.tensors + function.input_count, function.output_count)) {
    outputs.emplace_back(ElementType(output.dtype), extents.take_front(output.rank));
    extents = extents.drop_front(output.rank);
  }
  dim = function.input_dims;
  for (auto [position, input] : llvm::enumerate(inputs))
    for (auto [axis, extent] : llvm::enumerate(input.getShape()))
      if (*dim++ == TENON_DERIVED_EXTENT)
        if (int64_t expected = extents.consume_front(); extent != expected)
          return makeError("input \"{0}\" is {1}, but for the other inputs axis {2} must be {3}",
                           function.tensors[position].name, describeType(input), axis, expected);
  return outputs;
}

llvm::Expected<Derivatives> GradientRunner::run(ArrayRef<HostTensor> inputs,
                                                ArrayRef<TensorFile> cotangents) {
  const tenon_module *module = runner.getLibrary().getModule();
  const tenon_gradient &layout = *module->gradient;
  const tenon_function &first = module->functions[TENON_FUNCTION_FORWARD];
  const tenon_function &second = module->functions[TENON_FUNCTION_BACKWARD];
  forward.assign(inputs.begin(), inputs.end());
  for (int64_t offset : ArrayRef(layout.parameter_offsets, layout.parameter_count)) {
    const void *bytes = static_cast<const char *>(module->weights) + offset;
    const tenon_tensor_info &info = first.tensors[forward.size()];
    forward.emplace_back(ElementType(info.dtype), ArrayRef(info.shape, info.rank), bytes, nullptr);
  }
  backward = forward;
  Derivatives results;
  if (llvm::Error error =
          allocateOutputs(TENON_FUNCTION_FORWARD, forward).moveInto(results.outputs))
    return error;
  forward.append(results.outputs);
  // Only a call tells the shapes that the cotangents must have.
  if (first.has_sizes) {
    if (llvm::Error error =
            runner.check(tenon_call_dense(runner.getContext(), module, TENON_FUNCTION_FORWARD,
                                          dims.data(), getBuffers(forward).data())))
      return error;
    for (int32_t index : llvm::seq(first.output_count - 1))
      if (llvm::Error error =
              readOutput(runner, index, results.outputs[index]).moveInto(results.outputs[index]))
        return error;
  }

  Tensors sources;
  std::vector<std::string> names;
  for (int32_t source : ArrayRef(layout.sources, second.input_count - first.input_count - 1)) {
    sources.push_back(results.outputs[source]);
    names.emplace_back(first.tensors[first.input_count + source].name);
  }
  llvm::Expected<Tensors> seeds = completeCotangents(cotangents, names, sources, onesLike);
  if (!seeds)
    return seeds.takeError();
  // No later call has used the next values of states.
  for (size_t position : llvm::seq(cotangents.size(), seeds->size()))
    if (layout.sources[position] >= tenon_module_output_count(module) + layout.has_loss)
      (*seeds)[position] = {sources[position].getElementType(), sources[position].getShape()};
  backward.append(*seeds);
  backward.push_back(results.outputs.pop_back_val());
  if (llvm::Error error =
          allocateOutputs(TENON_FUNCTION_BACKWARD, backward).moveInto(results.gradients))
    return error;
  backward.append(results.gradients);
  runner.rewindSeed();
  if (llvm::Error error = repeat(1))
    return error;
  return results;
}

llvm::Error GradientRunner::repeat(int64_t count) {
  const tenon_module *module = runner.getLibrary().getModule();
  SmallVector<void *> first = getBuffers(forward), second = getBuffers(backward);
  tenon_context *context = runner.getContext();
  tenon_status status = TENON_OK;
  for (int64_t call = 0; call < count && !status; ++call) {
    status = tenon_call_dense(context, module, TENON_FUNCTION_FORWARD, dims.data(), first.data());
    if (!status)
      status =
          tenon_call_dense(context, module, TENON_FUNCTION_BACKWARD, dims.data(), second.data());
  }
  return runner.check(status);
}

} // namespace tenon
