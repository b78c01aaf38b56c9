// Ways of moving elements about that formats have in common, built from views and joins.
// Axes are counted from the front, and a wrong one is an error of the graph builder.
#pragma once

#include "compiler/dialect/GraphBuilder.h"

namespace tenon {

/// Reshapes, working out the one extent that may be -1.
Value reshapeInferring(GraphBuilder &graph, Value input, Shape shape);
/// Reshapes the `count` axes from `first` on into `extents`.
Value reshapeAxes(GraphBuilder &graph, Value input, int64_t first, int64_t count, ShapeRef extents);
/// Makes one axis of the `count` axes from `first` on.
Value mergeAxes(GraphBuilder &graph, Value input, int64_t first, int64_t count);
/// A vector or scalar under the shape in which it broadcasts along `axis` of a tensor of `rank`.
Value alongAxis(GraphBuilder &graph, Value vector, int64_t axis, int64_t rank);
/// 0 to `count` - 1 in i64, shaped like the result of `alongAxis`.
Value positionsAlong(GraphBuilder &graph, const Expr &count, int64_t axis, int64_t rank);

/// Python's `[start:end:step]` on one axis: negative bounds count from the end, and both clamp.
Value sliceBetween(GraphBuilder &graph, Value input, int64_t axis, const Expr &start,
                   const Expr &end, int64_t step);
Value reverse(GraphBuilder &graph, Value input, int64_t axis);
/// The `axes` of a gather or scatter that is indexed on one axis and shares the rest.
SmallVector<int64_t> shareAllAxesBut(int64_t axis, int64_t rank);
/// NumPy's take_along_axis: `indices` has the result's shape, and the coordinates on `axis`.
Value takeAlong(GraphBuilder &graph, Value input, Value indices, int64_t axis);
/// Joins along a new axis.
Value stack(GraphBuilder &graph, ArrayRef<Value> inputs, int64_t axis);
/// abc becomes abcabc.
Value tile(GraphBuilder &graph, Value input, int64_t axis, const Expr &count);
/// abc becomes aabbcc.
Value repeat(GraphBuilder &graph, Value input, int64_t axis, const Expr &count);
/// abc becomes a0b0c0, for a `stride` of 2.
Value spread(GraphBuilder &graph, Value input, int64_t axis, int64_t stride);

/// Pads one axis with a number. Negative amounts crop.
Value padAxis(GraphBuilder &graph, Value input, int64_t axis, const Expr &low, const Expr &high,
              double fill = 0);

/// What lies to the left of abcd.
enum class Border : uint8_t {
  Edge,    ///< aaa
  Reflect, ///< dcb
  Wrap,    ///< bcd
};
/// Pads one axis with the input's own elements. Negative amounts crop first.
Value padWithBorder(GraphBuilder &graph, Value input, int64_t axis, Expr low, Expr high,
                    Border border);

} // namespace tenon
