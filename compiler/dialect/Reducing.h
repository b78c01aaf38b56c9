// Shorthands for the interfaces of the ops that combine many elements into each result.
#pragma once

#include "compiler/dialect/IndexMaps.h"

namespace tenon {

inline bool isContraction(Operation *op) { return isa<Product>(op); }
inline Shape getReductionExtents(Operation *op) { return cast<Reducing>(op).getStepExtents(); }
inline SmallVector<Element, 2> getReductionTerms(Operation *op, ShapeRef index, ShapeRef step) {
  return cast<Reducing>(op).getTerms(index, step);
}
inline int64_t getGroupCount(Operation *op) {
  auto product = dyn_cast<Product>(op);
  return product ? product.getGroupCount() : 1;
}

inline bool hasNarrowOperands(Operation *contraction) {
  return llvm::any_of(contraction->getOperands().take_front(2), [&](Value operand) {
    return elementTypeOf(operand) != elementTypeOf(contraction->getResult(0));
  });
}

/// The axes that a reduce or a normalization runs along.
SmallVector<int64_t> getReducedAxes(Operation *op);

/// The element of a window's input that `step` reads for result `index`. Both end in channels, of
/// which each of the `groups` among the `columns` has `channels`.
Shape getWindowIndex(ShapeRef index, ShapeRef step, ArrayRef<int64_t> strides,
                     ArrayRef<int64_t> dilations, int64_t groups, const Expr &channels,
                     const Expr &columns);

} // namespace tenon
