// The gradient of a slice is a piece of its input's gradient. Pieces are kept apart until all are
// known, so that those that tile an axis become one concat rather than a sum of padded tensors.
#pragma once

#include "compiler/dialect/Compounds.h"

namespace tenon::autodiff {

/// A tensor that is zero but for `value`, which lies at `starts + i * steps`.
struct Piece {
  Value value;
  Shape starts;
  SmallVector<int64_t> steps;
};

/// Tensors of `shape` that add up to what `pieces` add up to.
SmallVector<Value> joinPieces(GraphBuilder &graph, ArrayRef<Piece> pieces, ShapeRef shape);

/// The sum, as a tensor of `shape`, of pieces whose starts are i64 tensors. The last axes of
/// `values` are those of one piece.
Value scatterPiece(GraphBuilder &graph, Value values, ValueRange starts, Axes steps,
                   ShapeRef shape);

} // namespace tenon::autodiff
