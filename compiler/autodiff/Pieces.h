// The gradient of a slice is a piece of its input's gradient. Pieces are kept apart until all are
// known, so that those that tile an axis become one concat rather than a sum of padded tensors.
#pragma once

#include "compiler/dialect/GraphBuilder.h"

namespace tenon::autodiff {

/// A tensor that is zero but for `value`, which lies at `starts + i * steps`.
struct Piece {
  Value value;
  Shape starts;
  SmallVector<int64_t> steps;
};

/// Tensors of `shape` that add up to what `pieces` add up to.
SmallVector<Value> joinPieces(GraphBuilder &graph, ArrayRef<Piece> pieces, ShapeRef shape);

/// Whether the piece lies in one place, whatever the value of a loop's `counter`.
bool isFixed(const Piece &piece, StringRef counter);

/// The sum, as a tensor of `shape`, of pieces whose starts are i64 tensors. The last axes of
/// `values` are those of one piece.
Value scatterPiece(GraphBuilder &graph, Value values, ValueRange starts, Axes steps,
                   ShapeRef shape);

/// `input` between `low` and `high` zeros on one axis. Negative amounts crop.
Value padAxisWithZeros(GraphBuilder &graph, Value input, int64_t axis, const Expr &low,
                       const Expr &high);
/// `input` with `extents` in place of `count` axes from `axis` on.
Value replaceAxes(GraphBuilder &graph, Value input, int64_t axis, int64_t count, ShapeRef extents);
Value reverseAxis(GraphBuilder &graph, Value input, int64_t axis);
/// Puts `step - 1` zeros after each element on one axis.
Value spreadAxis(GraphBuilder &graph, Value input, int64_t axis, int64_t step);

} // namespace tenon::autodiff
