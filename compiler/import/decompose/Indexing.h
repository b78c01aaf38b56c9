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

/// Reverses the first `lengths[b]` elements along `timeAxis`, for each b along `batchAxis`.
Value reverseSequences(GraphBuilder &graph, Value x, Value lengths, int64_t batchAxis,
                       int64_t timeAxis);

/// Along a new axis of extent `depth`, true where the position is the element of `indices`.
Value oneHot(GraphBuilder &graph, Value indices, const Expr &depth, int64_t axis);

/// Removes every axis of extent 1. Ranks are static, so a dynamic extent must not be 1.
Value squeezeAll(GraphBuilder &graph, Value x);

} // namespace tenon
