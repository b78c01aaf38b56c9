// Reverse-mode differentiation of a model, as a rewrite of its graph.
#pragma once

#include "compiler/dialect/HostTensor.h"
#include "compiler/dialect/Ops.h"

#include "llvm/Support/Error.h"

namespace tenon {

enum class Loss : uint8_t { None, MeanSquared, CrossEntropy };

struct GradientOptions {
  /// Inputs and weights, by name or glob; "@weights" is every float weight.
  std::vector<std::string> targets;
  Loss loss = Loss::None;
  /// Gives complex gradients PyTorch's scale: twice dL/dz-bar.
  bool usesTorchScale = false;
  bool optimize = true;
  /// Repeats work in the backward pass until a step seems to need no more bytes than this.
  std::optional<int64_t> allowance;
};

/// Describes the two functions that `differentiate` adds:
///
///   @forward(inputs..., [loss target], states..., parameters...)
///       -> (outputs..., [loss], next states..., saved...)
///   @backward(all of @forward's arguments, cotangents..., saved...) -> (gradients...)
///
/// The extents of a cotangent or a saved value may be any expressions over the dimensions. Where an
/// output's has a size, its cotangent's is a further dimension. @backward takes a saved value that
/// has sizes as a vector with room for its largest shape.
struct Gradient {
  /// The value in the model of each parameter: each weight that gets a gradient. They own their
  /// bytes.
  std::vector<HostTensor> parameters;
  /// For each gradient, the position of its argument of @forward. Those that were asked for come
  /// first, and then the other states that gradients pass through.
  std::vector<int32_t> targets;
  /// For each cotangent, the position of its result of @forward: the loss alone if there is one,
  /// and otherwise every float or complex output; and then the next values of those states.
  std::vector<int32_t> sources;
  bool hasLoss = false;
  bool usesTorchScale = false;
  /// For each state, the first value that the model gives it, which makes it a buffer.
  std::vector<std::optional<HostTensor>> states;
};

/// What is differentiated: a copy of the model, outside any module, with the arguments and the
/// outputs of @forward. Its constants last until the model is simplified.
struct Objective {
  mlir::OwningOpRef<FuncOp> function;
  Gradient layout;
};

llvm::Expected<Objective> makeObjective(ModuleOp module, const GradientOptions &options);

/// What `differentiate` has written on a forward pass. The parameters' bytes are the module's.
Gradient readGradient(FuncOp forward);

/// Adds @forward and @backward to a module as imported, and leaves what @main computes as it is,
/// unless the module has a model for evaluation too; see Evaluation.h.
llvm::Expected<Gradient> differentiate(ModuleOp module, const GradientOptions &options);

} // namespace tenon
