// The dialect takes it for granted that a slice lies inside its input; a stored graph must show it.
#pragma once

#include "compiler/import/graph/OpTable.h"

namespace tenon::graph {

/// Requires the slice to stay inside `input`, in every iteration of the loops around it.
void requireSliceInside(GraphBuilder &graph, ShapeRef input, ShapeRef starts, Axes steps,
                        ShapeRef shape, ArrayRef<Loop> loops);

} // namespace tenon::graph
