// Builds derivatives into a model as it was imported. The result is a model like any other, with
// its weights, states and surrogates, so it can be saved, evaluated, and differentiated in its
// turn.
#pragma once

#include "compiler/autodiff/Differentiate.h"

namespace tenon {

/// The names of the inputs that `turnIntoBackwardPass` adds start so.
constexpr std::string_view cotangentStem = "cotangent.";

/// Gives the model a further output for each of the targets, "derivative_NAME": the gradient of the
/// sum of its first output. The options' loss is not used.
llvm::Error addDerivatives(ModuleOp module, const GradientOptions &options);

/// Makes the model compute what the two passes of `options` do together:
///
///   (inputs..., [loss target], cotangents...) -> (gradients...)
///
/// It keeps its states. A weight that is a target stays in the model, even if no gradient depends
/// on it.
llvm::Error turnIntoBackwardPass(ModuleOp module, const GradientOptions &options);

/// What differentiates such a model with respect to the same targets, and to its cotangents.
GradientOptions getNextOrder(GradientOptions options);

} // namespace tenon
