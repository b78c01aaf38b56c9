// Greedy non-maximum suppression of boxes.
#pragma once

#include "compiler/dialect/Compounds.h"

namespace tenon {

/// Scalars, which may be data.
struct Suppression {
  Value limit;          ///< the most boxes to keep of one class in one batch entry; an integer
  Value iouThreshold;   ///< a box goes if it overlaps a kept one by more than this
  Value scoreThreshold; ///< only boxes that score more are considered; null for all of them
};

/// `boxes` is [batch, count, 4]: two opposite corners, in either order. `scores` is
/// [batch, classes, count]. Gives i64[kept, 3], the batch entry, class and number of each box that
/// is kept: in that order, but within a class by falling score, and then by number.
Value suppressBoxes(GraphBuilder &graph, Value boxes, Value scores, const Suppression &options);

} // namespace tenon
