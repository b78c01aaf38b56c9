// What the forms of Winograd's method share: for a convolution, and for the gradient of its filter.
#pragma once

#include "compiler/dialect/GraphBuilder.h"
#include "compiler/dialect/WinogradMatrices.h"

namespace tenon {

/// A convolution of one group, for the cost model.
struct ConvolutionShape {
  ArrayRef<int64_t> filter, strides;
  ShapeRef result;
  /// Whether each call has to transform the filter, or its gradient.
  bool transformsFilter;
};

/// How many results on each axis a tile should have; nothing if direct sums are about as fast.
std::optional<SmallVector<int64_t>> chooseWinogradTile(Operation *op,
                                                       const ConvolutionShape &shape);

/// `input` with zeros after it, up to `shape`. Its own zero padding just grows, if it has any.
Value extendWithZeros(GraphBuilder &graph, Value input, ShapeRef shape);

/// The constant that applies one of the matrices along all axes at once.
Value combineMatrices(GraphBuilder &graph, ArrayRef<int64_t> tile, ArrayRef<int64_t> window,
                      WinogradMatrices::Matrix WinogradMatrices::*which, bool isTransposed);

} // namespace tenon
