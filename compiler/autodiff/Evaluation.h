// A network's two modes are two models with the same weights. The one for training is
// differentiated. The one for evaluation becomes @main, and also @evaluate, which takes what
// @forward takes and gives what that gives, but saves nothing.
#pragma once

#include "compiler/autodiff/Differentiate.h"

namespace tenon {

/// Moves the model of `evaluation` into `training`, as @evaluate, or says why the two are not modes
/// of one network. Both are as imported, in one context.
llvm::Error addEvaluation(ModuleOp training, ModuleOp evaluation);

namespace autodiff {

/// If the module has such a model: puts a copy of it in the place of @main, and gives it the ports
/// of
/// @forward.
llvm::Error finishEvaluation(ModuleOp module, const Gradient &gradient, Loss loss);

} // namespace autodiff
} // namespace tenon
