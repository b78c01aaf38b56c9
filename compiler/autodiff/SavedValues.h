// Chooses which values a forward pass keeps for its backward pass, which recomputes the others.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon::autodiff {

/// The forward pass computes `results` in `block`, and the backward pass uses its values `needed`.
/// It has a function's arguments, and values from outside the block, without saving them.
SmallVector<Value> chooseSavedValues(mlir::Block &block, ValueRange results, ValueRange needed);

} // namespace tenon::autodiff
