// The ops that combine many elements into each result, as loops over index maps. Fusion and every
// emitter work from this one description.
#pragma once

#include "compiler/dialect/IndexMaps.h"

namespace tenon {

/// Marks a matmul or convolution that is computed in register tiles.
constexpr llvm::StringLiteral tiledAttribute = "tenon.tiled";
inline bool isTiled(Operation *op) { return op->hasAttr(tiledAttribute); }

inline bool isContraction(Operation *op) { return isa<MatMulOp, ConvOp>(op); }
/// A normalization combines elements too, but keeps its input's shape.
inline bool isNormalization(Operation *op) { return isa<SoftmaxOp, NormalizeOp>(op); }
inline bool isReducing(Operation *op) {
  return isContraction(op) || isNormalization(op) || isa<ReduceOp, PoolOp>(op);
}

/// The axes that a reduce or a normalization runs along.
SmallVector<int64_t> getReducedAxes(Operation *op);

/// The extents of the loops that a reducing op runs for one result.
Shape getReductionExtents(Operation *op);

/// The element of each operand that step `step` of those loops reads for result `index`.
SmallVector<Element, 2> getReductionTerms(Operation *op, ShapeRef index, ShapeRef step);

/// The number of groups among a contraction's columns, the last axis of its result.
int64_t getGroupCount(Operation *op);

} // namespace tenon
