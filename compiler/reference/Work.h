// What it would cost the evaluator to run an op, so that folding can decline before it starts.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon {

/// About how many elements evaluating `op` reads or writes, or products it sums, with its regions.
/// Infinite if that depends on a symbol or on data.
double estimateWork(Operation *op);

} // namespace tenon
