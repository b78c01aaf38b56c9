// What the passes that lay out contractions agree on.
#pragma once

#include "compiler/transforms/Views.h"

namespace tenon {

/// Whether a contraction is better computed in register tiles than by a loop kernel.
bool suitsTiles(Operation *op);

/// A right-hand side for `op`, without the broadcast that repeats it for a matmul's batch.
Value getSharedMatrix(Operation *op, Value rhs);

} // namespace tenon
