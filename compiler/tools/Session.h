// The model that a command works on: imported or loaded, with the inputs given for it.
#pragma once

#include "compiler/driver/StateDict.h"
#include "compiler/harness/GradientRunner.h"
#include "compiler/harness/Inputs.h"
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
  /// The model as it was imported, which a later stage's file holds beside that stage.
  llvm::Expected<ModuleOp> getSource() const;
  /// For `convert` of the weights of a model as it was imported; otherwise null.
  const StateDict *getStateDict() const { return stateDict ? &*stateDict : nullptr; }
  /// The usual value of each dimension, as the user or the compiler has it.
  const DimBindings &getTypicalDims() const { return typicalDims; }
  /// Null unless the model is a NAME.so, or has been compiled.
  const Library *getLibrary() const { return library ? &*library : nullptr; }
  /// The model's file, and the others that it was read from.
  ArrayRef<std::string> getSources() const { return sources; }
  ArrayRef<Port> getPorts() const { return ports; }
  ArrayRef<std::string> getOutputNames() const { return outputNames; }
  const GivenInputs &getGivenInputs() const { return given; }

  /// Whether inputs became constants, so that other inputs need another session.
  bool isSpecialized() const { return specialized || hasRankChecks; }
  llvm::Error replaceInputs(InputReader read);

  /// `inputs`, with what the runtime would add to them for the evaluator's `function`: the
  /// objective's parameters, and the seed.
  Tensors completeArguments(FuncOp function, ArrayRef<HostTensor> inputs) const;
  /// Runs the reference evaluator, which compiling rules out from then on.
  llvm::Expected<Tensors> evaluate(ArrayRef<HostTensor> inputs);
  /// Compiles the model, the first time.
  llvm::Expected<Runner &> getRunner();
  /// Runs compiled code, or with --reference the evaluator.
  llvm::Expected<Tensors> run(ArrayRef<HostTensor> inputs);
  /// Makes the last successful call of `run` or `differentiate` again, `count` times.
  llvm::Error repeat(int64_t count);

  // With --grad, the ports and outputs include a loss and its target, and there are these too.

  /// Until the model is compiled.
  const Objective &getObjective() const { return *objective; }
  ArrayRef<std::string> getGradientNames() const { return gradientNames; }
  ArrayRef<TensorFile> getGivenCotangents() const { return cotangents; }
  llvm::Expected<Derivatives> differentiate(ArrayRef<HostTensor> inputs,
                                            ArrayRef<TensorFile> cotangents);

private:
  explicit Session(const Options &options) : options(&options) {}
  llvm::Error load();
  llvm::Error import(InputReader read);
  /// Lists the state dict, if anything needs it, and applies --checkpoint.
  llvm::Error loadWeights();
  /// Takes the lengths of sequences and optionals from their files, whose tensors become inputs.
  llvm::Error bindLengths(const LengthsNeededError &needed, InputReader read);
  /// Imports the model again with those dimensions of the given inputs that give a tensor another
  /// rank.
  llvm::Error fixRanks();
  /// Adds the model of --eval, specialized as the one for training was.
  llvm::Error importEvaluation(const ImportOptions &specialization);
  llvm::Error checkStage() const;
  llvm::Error describeModel();

  const Options *options;
  /// The tool ends soon after its model does, so the context is not worth taking apart.
  ModuleOp module;
  std::vector<std::string> sources;
  std::optional<StateDict> stateDict;
  std::optional<Library> library;
  std::optional<Runner> runner;
  std::vector<Port> ports;
  std::vector<std::string> outputNames;
  DimBindings typicalDims, rankDims;
  GivenInputs given;
  std::map<std::string, HostTensor> boundConstants;
  decltype(ImportOptions::lengths) boundLengths;
  decltype(ImportOptions::shapes) boundShapes;
  bool specialized = false, hasRankChecks = false;

  std::optional<Objective> objective;
  std::unique_ptr<GradientRunner> gradientRunner;
  std::vector<std::string> gradientNames;
  /// For each of those, its position among the compiled gradients.
  llvm::SetVector<size_t> gradientPositions;
  std::vector<TensorFile> cotangents;
};

} // namespace tenon
