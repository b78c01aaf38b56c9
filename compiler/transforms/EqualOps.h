// Merges the ops that compute the same values.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon {

/// Erases dead ops, and replaces each op without effects by an equal one before it, if there is
/// one.
void mergeEqualOps(FuncOp function);

} // namespace tenon
