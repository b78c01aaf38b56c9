// Brings a model into the form whose gradient can be derived.
#pragma once

#include "compiler/dialect/Ops.h"

#include "llvm/Support/Error.h"

namespace tenon::autodiff {

/// Removes the surrogates that steer no gradient of `targets`, as they would hide patterns from
/// rewrites. The function then has the right gradients for those targets alone.
void dropIdleSurrogates(FuncOp function, ValueRange targets);

/// Gives a size to the number of iterations of each loop that may end early, and that the sweep
/// from the results to `targets` may reach. Simplifying removes sizes that nothing uses, so the
/// sweep has to come next.
///
/// A loop whose count is small has room to stack what its gradient needs, and stays as it is. Any
/// other runs once to find the size, and again with that as its count. If the function
/// `willBeSplit`, its results come from the first run, which leaves the second to the backward
/// pass.
void countLoops(FuncOp function, ValueRange targets, bool willBeSplit);

/// The size that is the number of iterations that a conditional loop has run, or null.
SizeOp findTrips(LoopOp loop);

} // namespace tenon::autodiff
