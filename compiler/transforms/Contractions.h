// What the passes that lay out contractions agree on.
#pragma once

#include "compiler/dialect/HostTensor.h"
#include "compiler/transforms/Views.h"

namespace tenon {

/// Whether a contraction is better computed in register tiles than by a loop kernel.
bool suitsTiles(Operation *op);

/// A right-hand side for `op`, without the broadcast that repeats it for a matmul's batch.
Value getSharedMatrix(Operation *op, Value rhs);

/// Stores [batch..., depth..., groups * columns] in panels, of which the last is filled up with
/// zeros. `shape` is [batch, groups, panels, steps, width], and then the depth of a lane if that is
/// not 1.
HostTensor packPanels(const HostTensor &weight, ArrayRef<int64_t> shape);

} // namespace tenon
