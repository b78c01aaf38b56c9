// Small combinations of ops that importers, gradient rules and passes all build. Axes are counted
// from the front, and a wrong one is an error of the graph builder.
#pragma once

#include "compiler/dialect/GraphBuilder.h"

namespace tenon {

/// A complex tensor as two real ones of its shape.
struct ComplexParts {
  Value real, imaginary;
};

/// f16 and bf16 as f32, and any other type as it is: for sums that would overflow if stored.
inline Value widen(GraphBuilder &graph, Value input) {
  return graph.convert(input, getComputeType(elementTypeOf(input)));
}
/// Reduces all the elements to a scalar.
Value reduceAll(GraphBuilder &graph, Function function, Value input);

/// Replaces `op` by the ops that define it.
void decompose(Composite op);

//===--- Lists ---===//

/// The axes from `first` up to, but not including, `end`.
inline SmallVector<int64_t> axisRange(int64_t first, int64_t end) {
  return llvm::to_vector(llvm::seq(std::min(first, end), end));
}
/// The `axes` of a gather or scatter that is indexed on one axis and shares the rest.
SmallVector<int64_t> shareAllAxesBut(int64_t axis, int64_t rank);
/// A list for the spatial axes, with `value` for the batch axis and for the channel axis.
template <typename Range>
auto surround(const Range &spatial, int64_t value) {
  auto list = llvm::to_vector<4>(spatial);
  list.insert(list.begin(), value);
  list.push_back(value);
  return list;
}
/// Every coordinate below `extents`, in row-major order.
SmallVector<SmallVector<int64_t>> listCoordinates(Axes extents);

//===--- Reshapes ---===//

inline Value flatten(GraphBuilder &graph, Value input) {
  return graph.reshape(input, elementCountOf(input));
}
/// Reshapes the `count` axes from `first` on into `extents`.
Value reshapeAxes(GraphBuilder &graph, Value input, int64_t first, int64_t count, ShapeRef extents);
/// Makes one axis of the `count` axes from `first` on.
Value mergeAxes(GraphBuilder &graph, Value input, int64_t first, int64_t count);
/// A vector or scalar under the shape in which it broadcasts along `axis` of a tensor of `rank`.
Value alongAxis(GraphBuilder &graph, Value vector, int64_t axis, int64_t rank);
/// 0 to `count` - 1 in i64, shaped like the result of `alongAxis`.
Value positionsAlong(GraphBuilder &graph, const Expr &count, int64_t axis, int64_t rank);

//===--- Moves along one axis ---===//

/// `input` at one position of an axis, which goes.
Value pick(GraphBuilder &graph, Value input, int64_t axis, const Expr &position);
/// Joins along a new axis.
Value stack(GraphBuilder &graph, ArrayRef<Value> inputs, int64_t axis);
Value reverse(GraphBuilder &graph, Value input, int64_t axis);
/// NumPy's take_along_axis: `indices` has the result's shape, and the coordinates on `axis`.
Value takeAlong(GraphBuilder &graph, Value input, Value indices, int64_t axis);
/// Pads with a number or a tensor of one element. Negative amounts crop.
Value padAxis(GraphBuilder &graph, Value input, int64_t axis, const Expr &low, const Expr &high,
              GraphBuilder::Operand fill = 0);
/// abc becomes a0b0c0, for a `stride` of 2.
Value spread(GraphBuilder &graph, Value input, int64_t axis, int64_t stride,
             GraphBuilder::Operand fill = 0);

//===--- Blocks along the last axis ---===//

/// [..., length] as [..., blocks, block], filled up with zeros.
Value cutIntoBlocks(GraphBuilder &graph, Value input, int64_t block);
/// The inverse.
Value joinBlocks(GraphBuilder &graph, Value blocks, const Expr &length);
/// In f32, with each block rounded to the multiples of 1/127 of its largest magnitude. A product of
/// that with weights in such blocks is summed in integers.
Value roundByBlocks(GraphBuilder &graph, Value input, int64_t block);

//===--- Loops ---===//

using LoopBody = llvm::function_ref<SmallVector<Value>(const Expr &iteration, ValueRange carried)>;

/// GraphBuilder::loop, except that a single iteration is built in line, where it can fuse.
SmallVector<Value> iterate(GraphBuilder &graph, const Expr &count, ValueRange initial,
                           LoopBody body);
/// `expr` with the counters of the loops around `block` as loop indices, whose ranges the prover
/// knows.
Expr withCounterRanges(Expr expr, mlir::Block *block);
/// Whether `expr` has the counter of a loop around the builder's position. It may then be the start
/// of a slice, but not an extent or an amount of padding.
bool dependsOnIteration(GraphBuilder &graph, const Expr &expr);

} // namespace tenon
