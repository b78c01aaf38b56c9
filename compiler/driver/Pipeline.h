// The stages from an imported graph to a schedule of kernels.
#pragma once

#include "compiler/dialect/Device.h"
#include "compiler/emit/Interface.h"

#include "llvm/Support/Error.h"

namespace tenon {

struct PipelineOptions {
  std::string name = "model"; ///< a C identifier: the prefix of the object's symbols
  std::string triple;         ///< empty for the host
  std::vector<std::string> cpus = {"portable"};
  /// With a GPU, the triple is that of its host, and `cpus` do not matter.
  Device device = Device::Cpu;
  bool optimize = true;
  /// Without it every convolution is a plain sum of products.
  bool allowsWinograd = true;
  /// Weights, and what matmuls and convolutions multiply them by, are rounded to bf16.
  bool usesBf16 = false;
  /// Gradients are compiled if this names any targets.
  GradientOptions gradient;
  /// Keeps the weights out of the object.
  bool hasWeightsFile = false;
  /// Verifies the IR after every pass.
  bool verify = false;
  /// For tests: generates code for this vector width, whatever the CPU's own.
  unsigned vectorBytes = 0;
  /// For tests: uses the dot products of VNNI, bf16 or Arm, spelled out in plain instructions.
  bool emulatesDots = false;
  /// For tests: cuts bands of this size, which small models have too.
  int64_t bandBytes = 0;
  /// Told what is being worked on, from any thread but one at a time.
  std::function<void(StringRef activity, size_t done, size_t total)> progress;
};

/// A context with every dialect that the pipeline uses. It holds one model.
std::unique_ptr<mlir::MLIRContext> createContext();

struct Model;

/// Consumes `module`: runs every pass, after which only its code is left to generate.
llvm::Expected<Model> schedule(ModuleOp module, const PipelineOptions &options);

/// Consumes `module`, and gives the metadata that its object would have: schemas/module.fbs.
llvm::Expected<std::vector<uint8_t>> compileToMetadata(ModuleOp module,
                                                       const PipelineOptions &options);

/// The stages that `printStage` can stop after, in order.
ArrayRef<StringRef> getStageNames();
/// Consumes `module`, and prints its form after `stage`.
llvm::Error printStage(ModuleOp module, const PipelineOptions &options, StringRef stage,
                       llvm::raw_ostream &stream);

} // namespace tenon
