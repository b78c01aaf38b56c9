// Operators that are loops of whole-tensor steps.
#pragma once

#include "compiler/dialect/Compounds.h"

namespace tenon {

/// Running sums or products along an axis, or from its end. With `exclusive`, an element's own is
/// left out.
Value accumulate(GraphBuilder &graph, Function function, Value input, int64_t axis, bool exclusive,
                 bool isReversed = false);

/// An associative and commutative function, and what leaves its other operand as it is.
struct Combiner {
  llvm::function_ref<Value(Value, Value)> apply;
  double neutral;
};
Value accumulate(GraphBuilder &graph, const Combiner &combiner, Value input, int64_t axis,
                 bool exclusive, bool isReversed = false);

/// The logarithms of the running sums of exp(input).
Value logCumSumExp(GraphBuilder &graph, Value input, int64_t axis);

/// The i64 positions of the `count` largest or smallest elements along an axis, best first. Of
/// equal elements the earlier comes first, and a NaN counts as infinity.
Value findTop(GraphBuilder &graph, Value input, int64_t axis, const Expr &count, bool largest);

/// For each of `targets`, the i64 position of the first element along the last axis of `sorted`
/// that is greater (Gt) or not less (Ge); its extent if there is none. The other axes are shared.
Value bisect(GraphBuilder &graph, Value sorted, Value targets, Function stops);

/// Of the square matrices in the last two axes.
Value determinant(GraphBuilder &graph, Value input);

} // namespace tenon
