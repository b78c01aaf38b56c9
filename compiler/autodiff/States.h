// To the passes of a gradient, a state is a plain argument and its next value a plain result.
// Whoever calls them carries it, and its gradient, from one call to the next.
#pragma once

#include "compiler/autodiff/Differentiate.h"

namespace tenon::autodiff {

/// The last arguments of `function`, whose next values are its last results.
mlir::Block::BlockArgListType getStates(FuncOp function);

/// What the model gives an argument as its first value. The bytes are the module's.
std::optional<HostTensor> getFirstValue(FuncOp function, unsigned position);

/// Makes the states plain, and their dimensions that grow plain dimensions.
void openStates(FuncOp function);

/// Moves a loss and its target, which have just been added, in front of the `count` states.
void moveLossBeforeStates(FuncOp function, size_t count);

/// Adds to the targets and the sources each state that a gradient may pass through: one that varies
/// with a target, and that a source depends on in some later call. The states start at argument
/// `first`.
void carryStates(FuncOp function, unsigned first, Gradient &gradient);

} // namespace tenon::autodiff
