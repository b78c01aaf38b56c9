// Spells the combinations in views and joins, which cost nothing once fused.
#include "compiler/dialect/Compounds.h"

namespace tenon {

void decompose(Composite op) {
  mlir::OpBuilder builder(op);
  GraphBuilder graph(builder, op.getLoc());
  op->getResult(0).replaceAllUsesWith(op.decompose(graph, op->getOperands()));
  op->erase();
}

Value reduceAll(GraphBuilder &graph, Function function, Value input) {
  return graph.reshape(graph.reduce(function, input, axisRange(0, rankOf(input))), {});
}

//===--- Lists ---===//

SmallVector<int64_t> shareAllAxesBut(int64_t axis, int64_t rank) {
  return llvm::map_to_vector(llvm::seq(rank),
                             [&](int64_t other) { return other == axis ? -1 : other; });
}

SmallVector<SmallVector<int64_t>> listCoordinates(Axes extents) {
  SmallVector<SmallVector<int64_t>> all(1);
  for (int64_t extent : extents)
    for (const SmallVector<int64_t> &prefix : std::exchange(all, {}))
      for (int64_t coordinate : llvm::seq(extent))
        all.emplace_back(prefix).push_back(coordinate);
  return all;
}

//===--- Reshapes ---===//

Value reshapeAxes(GraphBuilder &graph, Value input, int64_t first, int64_t count,
                  ShapeRef extents) {
  if (first < 0 || count < 0 || first + count > rankOf(input))
    return graph.fail("{0} has too few axes", typeOf(input).str());
  Shape shape(shapeOf(input).take_front(first));
  llvm::append_range(shape, extents);
  llvm::append_range(shape, shapeOf(input).drop_front(first + count));
  return graph.reshape(input, shape);
}

Value mergeAxes(GraphBuilder &graph, Value input, int64_t first, int64_t count) {
  Expr length = 1;
  for (int64_t axis = first; axis < first + count; ++axis)
    length *= graph.extent(input, axis);
  return reshapeAxes(graph, input, first, count, length);
}

Value alongAxis(GraphBuilder &graph, Value vector, int64_t axis, int64_t rank) {
  Shape shape(std::max<int64_t>(rank - graph.normalizeAxis(axis, rank), 1), 1);
  shape[0] = elementCountOf(vector);
  return graph.reshape(vector, shape);
}

Value positionsAlong(GraphBuilder &graph, const Expr &count, int64_t axis, int64_t rank) {
  return alongAxis(graph, graph.iota(count, 0), axis, rank);
}

//===--- Moves along one axis ---===//

Value pick(GraphBuilder &graph, Value input, int64_t axis, const Expr &position) {
  // The body of a loop over an empty axis never runs, but must still be well formed.
  if (graph.extent(input, axis) == 0) {
    Shape shape(shapeOf(input));
    shape.erase(shape.begin() + graph.normalizeAxis(axis, rankOf(input)));
    return graph.splat(elementTypeOf(input), shape, 0);
  }
  return graph.squeeze(graph.sliceAxis(input, axis, position, 1), axis);
}

Value stack(GraphBuilder &graph, ArrayRef<Value> inputs, int64_t axis) {
  return graph.concat(
      llvm::map_to_vector(inputs, [&](Value input) { return graph.unsqueeze(input, axis); }), axis);
}

Value reverse(GraphBuilder &graph, Value input, int64_t axis) {
  Expr length = graph.extent(input, axis);
  return length == 0 || length == 1 ? input : graph.sliceAxis(input, axis, length - 1, length, -1);
}

Value takeAlong(GraphBuilder &graph, Value input, Value indices, int64_t axis) {
  return graph.gather(input, indices, shareAllAxesBut(axis, rankOf(input)), shapeOf(indices));
}

Value padAxis(GraphBuilder &graph, Value input, int64_t axis, const Expr &low, const Expr &high,
              GraphBuilder::Operand fill) {
  axis = graph.normalizeAxis(axis, rankOf(input));
  if (graph.hasFailed() || (low == 0 && high == 0))
    return input;
  Shape lows(rankOf(input), 0), highs = lows;
  lows[axis] = low;
  highs[axis] = high;
  return graph.pad(input, fill.value ? fill.value : graph.scalar(elementTypeOf(input), fill.number),
                   lows, highs);
}

Value spread(GraphBuilder &graph, Value input, int64_t axis, int64_t stride,
             GraphBuilder::Operand fill) {
  Value padded = padAxis(graph, graph.unsqueeze(input, axis + 1), axis + 1, 0, stride - 1, fill);
  return mergeAxes(graph, padded, axis, 2);
}

//===--- Loops ---===//

SmallVector<Value> iterate(GraphBuilder &graph, const Expr &count, ValueRange initial,
                           LoopBody body) {
  if (count != 1)
    return graph.loop(count, initial, body);
  SmallVector<Value> results = body(0, initial);
  for (Value &item : llvm::drop_begin(results, std::min(initial.size(), results.size())))
    item = graph.unsqueeze(item, 0);
  return results;
}

Expr withCounterRanges(Expr expr, mlir::Block *block) {
  // Coordinates of tensors have the ids below these.
  unsigned id = maxInternalRank;
  for (Operation *op = block->getParentOp(); op; op = op->getParentOp()) {
    auto loop = dyn_cast<LoopOp>(op);
    if (!loop)
      continue;
    Expr counter = Expr::index(id, loop.hasCount() ? loop.getTripCount() : loop.getIteration() + 1);
    id = std::min(id + 1, Expr::maxIndices - 1);
    expr = expr.substitute(loop.getCounter(), counter);
  }
  return expr;
}

bool dependsOnIteration(GraphBuilder &graph, const Expr &expr) {
  for (Operation *op = graph.getOpBuilder().getBlock()->getParentOp(); op; op = op->getParentOp())
    if (auto loop = dyn_cast<LoopOp>(op); loop && expr.mentions(loop.getCounter()))
      return true;
  return false;
}

Value cutIntoBlocks(GraphBuilder &graph, Value input, int64_t block) {
  Expr length = graph.extent(input, -1), count = ceilDiv(length, block);
  input = padAxis(graph, input, -1, 0, count * block - length);
  return graph.hasFailed() ? input
                           : reshapeAxes(graph, input, rankOf(input) - 1, 1, {count, block});
}

Value joinBlocks(GraphBuilder &graph, Value blocks, const Expr &length) {
  if (graph.hasFailed())
    return blocks;
  return graph.sliceAxis(mergeAxes(graph, blocks, rankOf(blocks) - 2, 2), -1, 0, length);
}

Value roundByBlocks(GraphBuilder &graph, Value input, int64_t block) {
  using enum Function;
  using enum ElementType;
  Value blocks = cutIntoBlocks(graph, graph.convert(input, F32), block);
  Value largest = graph.reduce(Max, graph.map(Abs, {blocks}), -1);
  // A block of zeros gives NaN here, which converts to 0.
  Value codes = graph.convert(graph.map(Round, {graph.mul(blocks, graph.div(127, largest))}), I8);
  return joinBlocks(graph, graph.mul(graph.convert(codes, F32), graph.mul(largest, 1.0 / 127)),
                    graph.extent(input, -1));
}

} // namespace tenon
