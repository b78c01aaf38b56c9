// What the passes that lay out contractions agree on.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon {

/// Whether a matmul or convolution is better computed in a CPU's register tiles than by a loop
/// kernel.
bool suitsTiles(Operation *op);

/// A right-hand side for `op`, without the broadcast that repeats it for a matmul's batch.
Value getSharedMatrix(Operation *op, Value rhs);

/// Which of a target's CPUs would gain from lanes of these types.
struct LaneSupport {
  LaneSupport(TargetAttr target, ElementType lhs, ElementType rhs, ElementType sums,
              int64_t laneDepth);

  /// Whether any has an instruction for all weights, and any only for weights in runs.
  bool isNative = false, wantsRuns = false;
};

} // namespace tenon
