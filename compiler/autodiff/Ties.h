// PyTorch's maximum and minimum halve the gradient of a tie, but its relu and clamp drop it. Here
// those are one function, so the derivative needs to be told which a map is.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon::autodiff {

/// Marks each min and max that has a constant bound, unless its node is of a kind that halves. This
/// comes before any rewrite: those merge equal ops of different nodes, and reveal more constants.
void markBounds(FuncOp function);
void unmarkBounds(FuncOp function);

/// Whether the operand that varies gets nothing where it equals the other.
bool dropsTies(MapOp map);

} // namespace tenon::autodiff
