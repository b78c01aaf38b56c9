// Means, norms and positions of extremes. As with tenon.reduce, the reduced axes remain with
// extent 1.
#pragma once

#include "compiler/dialect/GraphBuilder.h"

namespace tenon {

/// f16 and bf16 as f32, and any other type as it is: for sums that would overflow if stored.
inline Value widen(GraphBuilder &graph, Value input) {
  return graph.convert(input, getComputeType(elementTypeOf(input)));
}

/// The axes from `first` up to, but not including, `end`.
inline SmallVector<int64_t> axisRange(int64_t first, int64_t end) {
  return llvm::to_vector(llvm::seq(std::min(first, end), end));
}

Value mean(GraphBuilder &graph, Value input, Axes axes);
/// The p-th root of what `sum` makes of the p-th powers of the magnitudes.
Value pNorm(GraphBuilder &graph, Value input, int64_t p, llvm::function_ref<Value(Value)> sum);
/// The i64 position of the first or last minimum or maximum. A NaN counts as the extreme.
Value findExtreme(GraphBuilder &graph, Function extreme, Value input, int64_t axis, bool last);

} // namespace tenon
