// Pads the depth of a contraction to whole lanes.
#pragma once

#include "compiler/dialect/GraphBuilder.h"

namespace tenon::narrow {

/// Whether `alignToLanes` can do so for a contraction.
bool canAlignToLanes(Operation *op, int64_t laneDepth);

/// Gives a contraction operands whose lane axis `laneDepth` divides. The added
/// terms have a right-hand side of 0.
void alignToLanes(GraphBuilder &graph, Operation *op, int64_t laneDepth);

} // namespace tenon::narrow
