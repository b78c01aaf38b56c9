// Finds where a scatter may write into its input, instead of into a copy of that.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon::fusion {

/// Whether nothing else would read the memory that `value` is written to.
bool servesOnlyItsUser(Value value);

/// If the next of a loop's carried values is the last one after some scatters, which inner loops
/// may do, gives the uses by which it gets there. What reads it on the way gets a copy of its part.
SmallVector<mlir::OpOperand *> prepareOverwrites(LoopOp loop, size_t position);
/// What the user of such an operand makes of it.
Value getOverwrittenResult(mlir::OpOperand &use);

} // namespace tenon::fusion
