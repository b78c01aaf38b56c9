// Chooses which values a forward pass keeps when there is no room for all that are dear to repeat.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon::autodiff {

/// Layers that share a value each add a term to its gradient, and bands each give a part of a
/// concat. Fusion would do all that at the end, and hold every operand until then; this has each
/// sum and each part stored when it is due.
void storePartialResults(mlir::Block &block);

/// `block` computes `outputs` and `gradients`, and `backwardOps` are its ops that depend on
/// cotangents. Gives the values to save in place of `usual`: those that leave the least work to
/// repeat, of all for which a step seems to need at most `allowance` bytes. If there are none, it
/// gives those for which it needs the fewest.
SmallVector<Value> fitSavedValues(mlir::Block &block, ValueRange outputs, ValueRange gradients,
                                  ArrayRef<Operation *> backwardOps, ValueRange usual,
                                  int64_t allowance);

} // namespace tenon::autodiff
