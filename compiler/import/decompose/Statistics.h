// Means, norms and positions of extremes. As with tenon.reduce, the reduced axes remain with
// extent 1.
#pragma once

#include "compiler/dialect/Compounds.h"

namespace tenon {

Value mean(GraphBuilder &graph, Value input, Axes axes);
/// The p-th root of what `sum` makes of the p-th powers of the magnitudes.
Value pNorm(GraphBuilder &graph, Value input, int64_t p, llvm::function_ref<Value(Value)> sum);
/// x / (bias + scale * sum(x^2))^power. Each sum is over the `size` neighbours along an axis, of
/// which an odd one lies behind.
Value normalizeLocally(GraphBuilder &graph, Value input, int64_t axis, int64_t size, double bias,
                       double scale, double power);
/// The i64 position of the first or last minimum or maximum. A NaN counts as the extreme.
Value findExtreme(GraphBuilder &graph, Function extreme, Value input, int64_t axis, bool last);
/// log(sum(exp(x))), of floats.
Value logSumExp(GraphBuilder &graph, Value x, Axes axes);
/// log(exp(a) + exp(b))
Value logAddExp(GraphBuilder &graph, Value a, Value b);

} // namespace tenon
