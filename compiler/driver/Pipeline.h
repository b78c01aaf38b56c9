// The stages from an imported graph to a schedule of kernels.
#pragma once

#include "compiler/codegen/model/Interface.h"
#include "compiler/dialect/Annotations.h"
#include "compiler/target/Description.h"

#include "llvm/Support/Error.h"

#include "mlir/Pass/PassManager.h"

namespace tenon {

struct PipelineOptions {
  std::string name = "model"; ///< a C identifier: the prefix of the object's symbols
  /// A module that has been laid out keeps its own.
  TargetOptions target;
  /// The usual values of dimensions. The others are guessed.
  std::map<std::string, int64_t> typicalDims;
  bool optimize = true;
  /// Without it every convolution is a plain sum of products.
  bool allowsWinograd = true;
  /// Gradients are compiled if this names any targets.
  GradientOptions gradient;
  /// The most bytes that a training step may need besides weights, or without gradients a call.
  std::optional<int64_t> memoryBudget;
  /// What patches should fit the model into, as the search for that budget has it.
  std::optional<int64_t> patchAllowance;
  /// Keeps the weights out of the object.
  bool hasWeightsFile = false;
  /// Gives firmware the metadata, messages and profiling that other objects always have.
  bool keepsDiagnostics = false;
  /// RISC-V's calling convention, unless it is to follow from the CPU.
  std::string abi;
  /// The shared libraries that have the C functions of the user's own operators.
  std::vector<std::string> libraries;
  /// Verifies the IR after every pass.
  bool verify = false;
  /// If set, told once of each optimization that did not apply.
  std::function<void(StringRef remark)> remark;
  /// Told what is being worked on, from any thread but one at a time.
  std::function<void(StringRef activity, size_t done, size_t total)> progress;
};

/// The dialects that the pipeline uses.
void registerDialects(mlir::DialectRegistry &registry);

/// A context with every dialect that the pipeline uses. It holds one model.
std::unique_ptr<mlir::MLIRContext> createContext();

/// Gives each dimension of the model its usual value, unless it has been laid out already.
llvm::Error chooseTypicalDims(ModuleOp module, const PipelineOptions &options);

/// The passes of one stage, for a module that has its target.
void addStage(mlir::OpPassManager &passes, Stage stage, const PipelineOptions &options);

/// Runs the stages after the module's own, up to `last`.
llvm::Error transform(ModuleOp module, const PipelineOptions &options, Stage last);

/// The model as it was imported, if `module` is that or holds it; else null.
ModuleOp findSource(ModuleOp module);

struct Model;

/// Consumes `module`: runs every pass, after which only its code is left to generate.
llvm::Expected<Model> schedule(ModuleOp module, const PipelineOptions &options);

/// Consumes `module`, and gives all of its metadata: schemas/module.fbs. For firmware that takes
/// generating the code, to measure it.
llvm::Expected<std::vector<uint8_t>> compileToMetadata(ModuleOp module,
                                                       const PipelineOptions &options);

/// The stages that `printStage` can stop after, in order.
ArrayRef<StringRef> getStageNames();
/// Consumes `module`, and prints its form after `stage`. With `isWhole`, one up to `plan` can be
/// read again: it has its weights, the names of its nodes, and its source.
llvm::Error printStage(ModuleOp module, const PipelineOptions &options, StringRef stage,
                       bool isWhole, llvm::raw_ostream &stream);

} // namespace tenon
