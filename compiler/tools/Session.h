// The model that a command works on: imported or loaded, with the inputs given for it.
#pragma once

#include "compiler/driver/Inputs.h"
#include "compiler/tools/CommandLine.h"

namespace tenon {

/// Reads the inputs that the user gave, once the names of the model's inputs are known.
using InputReader = llvm::function_ref<llvm::Expected<GivenInputs>(ArrayRef<std::string> names)>;

class Session {
public:
  /// Imports the model as the options specialize it, or loads it. Where the importer needs the
  /// values of some inputs and `read` has them, they become constants.
  static llvm::Expected<Session> open(const Options &options, InputReader read = nullptr);

  /// Null for a NAME.so, and once the model is compiled.
  ModuleOp getModule() const { return module; }
  ArrayRef<Port> getPorts() const { return ports; }
  ArrayRef<std::string> getOutputNames() const { return outputNames; }
  const GivenInputs &getGivenInputs() const { return given; }

  /// Whether inputs became constants, so that other inputs need another session.
  bool isSpecialized() const { return specialized; }
  llvm::Error replaceInputs(InputReader read);

  /// Runs the reference evaluator, which compiling rules out from then on.
  llvm::Expected<Tensors> evaluate(ArrayRef<HostTensor> inputs);
  /// Compiles the model, the first time.
  llvm::Expected<Runner &> getRunner();
  /// Runs compiled code, or with --reference the evaluator.
  llvm::Expected<Tensors> run(ArrayRef<HostTensor> inputs);

private:
  explicit Session(const Options &options) : options(&options) {}
  llvm::Error import(InputReader read);

  const Options *options;
  /// The tool ends soon after its model does, so the context is not worth taking apart.
  ModuleOp module;
  std::optional<Library> library;
  std::optional<Runner> runner;
  std::vector<Port> ports;
  std::vector<std::string> outputNames;
  GivenInputs given;
  bool specialized = false;
};

} // namespace tenon
