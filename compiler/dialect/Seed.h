// The hidden argument from which a function computes its random numbers. To every pass and to the
// evaluator it is an input like any other, but the context fills it in, and not the caller.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon {

/// It is known by its name, which graph files and saved stages keep as they do any input's.
constexpr llvm::StringLiteral seedName = "tenon.seed";

/// The context's seed and then the number of the call, each with its low half first.
inline TensorType getSeedType(mlir::MLIRContext *context) {
  return TensorType::get(context, ElementType::U32, {Expr(4)});
}

/// Null if the function draws nothing. Only states follow it. A backward pass has none: the seed of
/// its forward pass is one of the saved values.
inline mlir::BlockArgument findSeed(FuncOp function) {
  size_t states = llvm::count_if(llvm::seq(function.getNumResults()), [&](unsigned position) {
    return function.getResultAttr(position, stateAttribute);
  });
  if (function.getNumArguments() <= states)
    return {};
  mlir::BlockArgument last = function.getArgument(function.getNumArguments() - states - 1);
  return last.getType() == getSeedType(function.getContext()) &&
                 getArgumentName(function, last.getArgNumber()) == seedName
             ? last
             : nullptr;
}

} // namespace tenon
