// Ways of addressing elements that formats have in common.
#pragma once

#include "compiler/dialect/Compounds.h"

namespace tenon {

/// The operands of a gather or a scatter, and the shape of what it reads or writes.
struct Addresses {
  SmallVector<Value> coordinates;
  SmallVector<int64_t> axes;
  Shape shape;
};

/// For indices whose last axis lists coordinates.
Addresses splitCoordinates(GraphBuilder &graph, Value data, Value indices, int64_t batchRank);

/// A scatter that replaces, with PyTorch's gradient: an update has its element's, even if a later
/// one overwrites it.
Value putElements(GraphBuilder &graph, Value input, Value updates, ValueRange indices, Axes axes);

/// Reverses the first `lengths[b]` elements along `timeAxis`, for each b along `batchAxis`.
Value reverseSequences(GraphBuilder &graph, Value x, Value lengths, int64_t batchAxis,
                       int64_t timeAxis);

/// Along a new axis of extent `depth`, true where the position is the element of `indices`.
Value oneHot(GraphBuilder &graph, Value indices, const Expr &depth, int64_t axis);

/// An i64 matrix of column - row, which is 0 on the main diagonal.
Value numberDiagonals(GraphBuilder &graph, const Expr &rows, const Expr &columns);
/// Zeroes what lies below or above a diagonal of the matrices in the last two axes.
Value keepTriangle(GraphBuilder &graph, Value x, Value diagonal, bool isUpper);

/// Removes every axis of extent 1. Ranks are static, so a dynamic extent must not be 1.
Value squeezeAll(GraphBuilder &graph, Value x);

} // namespace tenon
