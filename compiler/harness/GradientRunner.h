// Calls the forward and then the backward function of a model that was compiled with gradients.
#pragma once

#include "compiler/harness/Runner.h"
#include "compiler/harness/TensorFile.h"

namespace tenon {

struct Derivatives {
  /// The model's outputs, its loss if it has one, and the next values of its states.
  Tensors outputs, gradients;
};

/// Parameters keep the values that they have in the model.
class GradientRunner {
public:
  /// `runner` outlives this, and its module has gradients.
  explicit GradientRunner(Runner &runner) : runner(runner) {}

  /// `inputs` suit the library's `getInputs(true)`. Cotangents that are not given are ones, or
  /// for states zeros.
  llvm::Expected<Derivatives> run(ArrayRef<HostTensor> inputs, ArrayRef<TensorFile> cotangents);
  /// Makes the calls of the last successful `run` again, `count` times.
  llvm::Error repeat(int64_t count);

private:
  /// Sets `dims`, and gives tensors for the outputs of a function with these inputs.
  llvm::Expected<Tensors> allocateOutputs(int32_t function, ArrayRef<HostTensor> inputs);

  Runner &runner;
  std::vector<int64_t> dims;
  /// The inputs and then the outputs of each function.
  Tensors forward, backward;
};

/// A cotangent for each of `outputs`: the given ones, which are checked, and then `makeUp`'s.
llvm::Expected<Tensors>
completeCotangents(ArrayRef<TensorFile> given, ArrayRef<std::string> names,
                   ArrayRef<HostTensor> outputs,
                   llvm::function_ref<HostTensor(const HostTensor &output)> makeUp);

} // namespace tenon
