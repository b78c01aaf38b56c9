// Follows what values are computed from, and computes them again in another place.
#pragma once

#include "compiler/dialect/Sizes.h"
#include "compiler/reference/Evaluator.h"

#include "mlir/IR/IRMapping.h"

namespace tenon::autodiff {

/// The ops of `block` that `values` are computed by, directly or not.
llvm::DenseSet<Operation *> findProducers(mlir::Block &block, ValueRange values);

/// Clones the ops of `block` that it takes to compute `values` from what `known` has, and adds
/// their results to `known`.
void replay(mlir::OpBuilder &builder, mlir::Block &block, ValueRange values,
            mlir::IRMapping &known);

/// The uses in `op`, at any depth, of the values that `block` defines.
SmallVector<mlir::OpOperand *> findUses(Operation *op, mlir::Block &block);

/// Rules have used values of `primal` in `derived`, where they are out of scope. This computes them
/// again there, but for those that `known` has. The sizes and requirements of `primal` go to the
/// builder's position, which is in `derived` before anything that needs them.
void replayInto(mlir::Block &derived, mlir::Block &primal, mlir::IRMapping &known,
                mlir::OpBuilder &builder);

/// Whether `op`, or an op inside it, mentions one of `sizes`.
bool mentions(Operation *op, const Sizes &sizes);

inline ValueRange getYielded(mlir::Block &block) { return block.getTerminator()->getOperands(); }

} // namespace tenon::autodiff
