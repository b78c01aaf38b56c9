// Convolution and pooling with padding. Tensors are channels last: [N, spatial..., C].
#pragma once

#include "compiler/dialect/Compounds.h"

namespace tenon {

/// Each list has an entry for each spatial axis.
struct Window {
  int64_t getRank() const { return int64_t(sizes.size()); }
  /// The distance from the first element that the window reads to just past the last.
  int64_t getSpan(int64_t axis) const { return (sizes[axis] - 1) * dilations[axis] + 1; }

  /// How many times the window fits along each of `extents`, with the padding.
  Shape countPositions(ShapeRef extents) const;

  /// Fails unless the lists suit `spatialRank` axes. Nothing else may be used before this passes.
  bool check(GraphBuilder &graph, int64_t spatialRank) const;
  /// Pads so that there are ceil(extent / stride) positions. An odd element goes on the high side,
  /// or with `favourLow` on the low side.
  void padToSame(ShapeRef extents, bool favourLow);
  /// Adds the position at which a pool's window hangs over the padding's end, if it starts before
  /// the input's.
  void roundUp(ShapeRef extents);

  SmallVector<int64_t> sizes, strides, dilations;
  Shape low, high;
  Shape overhang; ///< set by `roundUp`; never counts towards an average
};

inline ShapeRef spatialShapeOf(Value input) { return shapeOf(input).drop_front().drop_back(); }

/// `input` with the window's padding around it.
Value padForWindow(GraphBuilder &graph, Value input, const Window &window, double fill);

/// `filter` is [window..., C / groups, F].
Value convolve(GraphBuilder &graph, Value input, Value filter, const Window &window,
               int64_t groups);
/// The transpose of `convolve`: the window's padding is taken off the result, or added if it is
/// negative. `filter` is [C, F / groups, window...].
Value convolveTransposed(GraphBuilder &graph, Value input, Value filter, const Window &window,
                         int64_t groups);

/// Pools with add or max. Padding takes no part.
Value poolWindows(GraphBuilder &graph, Function function, Value input, const Window &window);
Value averagePool(GraphBuilder &graph, Value input, const Window &window, bool countPadding);

/// The coordinates within the window of each of its elements, in row-major order. It fails if
/// there are too many to have ops for each.
SmallVector<SmallVector<int64_t>> listWindowOffsets(GraphBuilder &graph, const Window &window);

/// Of each window's elements that equal its maximum, the first one's element of `numbers`.
Value findMaxima(GraphBuilder &graph, Value x, Value maxima, Value numbers, const Window &window);

/// Adds the windows in [N, C * window, positions] into [N, C, image...], which is channels first.
Value foldColumns(GraphBuilder &graph, Value columns, ShapeRef image, const Window &window);

} // namespace tenon
