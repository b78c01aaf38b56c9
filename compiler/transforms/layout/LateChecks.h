// Checks of data that the host need not wait for in the middle of a call on a GPU.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon {

/// Moves each size that is only there to be checked to the end of `function`, and keeps one of
/// those that are equal. A language model has one in each layer, for the lengths of its sequences.
void postponeChecks(FuncOp function);

} // namespace tenon
