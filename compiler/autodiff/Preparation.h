// Brings a model into the form whose gradient can be derived, or says why it has none.
#pragma once

#include "compiler/dialect/Ops.h"

#include "llvm/Support/Error.h"

namespace tenon::autodiff {

/// A model with state has no gradient.
llvm::Error refuseStates(FuncOp function);

/// Gives a count to each loop that the sweep from the results to `targets` may reach. One that may
/// end early idles through the rest of its count. One without a count runs twice: first to find it.
void countLoops(FuncOp function, ValueRange targets);

} // namespace tenon::autodiff
