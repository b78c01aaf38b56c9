// Turns lists of coordinates and lengths into the operands of gathers and scatters.
#include "compiler/import/decompose/Indexing.h"

namespace tenon {

Addresses splitCoordinates(GraphBuilder &graph, Value data, Value indices, int64_t batchRank) {
  int64_t outerRank = rankOf(indices) - 1;
  int64_t depth = graph.extent(indices, -1).getConstant().value_or(0);
  if (graph.hasFailed() || batchRank < 0 || batchRank > outerRank || depth < 1 ||
      depth > rankOf(data) - batchRank) {
    graph.fail("the indices {0} do not suit the data {1} with {2} batch axes: their last "
               "extent must be a constant number of its other axes",
               toString(shapeOf(indices)), toString(shapeOf(data)), batchRank);
    return {};
  }
  ShapeRef inner = shapeOf(data).drop_front(batchRank + depth);
  Shape shape(shapeOf(indices).drop_back());
  llvm::append_range(shape, inner);
  SmallVector<Value> coordinates;
  for (int64_t position : llvm::seq(depth))
    coordinates.push_back(reshapeAxes(graph, graph.sliceAxis(indices, -1, position, 1), outerRank,
                                      1, Shape(inner.size(), 1)));
  SmallVector<int64_t> axes = axisRange(0, batchRank);
  axes.append(depth, -1);
  axes.append(axisRange(outerRank, std::ssize(shape)));
  return {coordinates, axes, shape};
}

Value putElements(GraphBuilder &graph, Value input, Value updates, ValueRange indices, Axes axes) {
  Value result = graph.scatter(std::nullopt, input, updates, indices, axes);
  if (!getInfo(Function::Surrogate).accepts(elementTypeOf(input)))
    return result;
  Value zeros = graph.splat(elementTypeOf(input), shapeOf(updates), 0);
  Value cleared = graph.scatter(std::nullopt, input, zeros, indices, axes);
  return graph.map(Function::Surrogate,
                   {result, graph.scatter(Function::Add, cleared, updates, indices, axes)});
}

Value reverseSequences(GraphBuilder &graph, Value x, Value lengths, int64_t batchAxis,
                       int64_t timeAxis) {
  int64_t rank = rankOf(x), time = graph.normalizeAxis(timeAxis, rank);
  lengths = alongAxis(graph, lengths, batchAxis, rank);
  Value steps = positionsAlong(graph, graph.extent(x, time), time, rank);
  Value mirrored = graph.sub(graph.sub(lengths, 1), steps);
  Value sources = graph.select(graph.map(Function::Lt, {steps, lengths}), mirrored, steps);
  return takeAlong(graph, x, graph.broadcast(sources, shapeOf(x)), time);
}

Value oneHot(GraphBuilder &graph, Value indices, const Expr &depth, int64_t axis) {
  graph.require(depth, "the depth {0} is negative", depth);
  int64_t rank = rankOf(indices) + 1;
  axis = graph.normalizeAxis(axis, rank);
  return graph.map(Function::Eq,
                   {graph.unsqueeze(indices, axis), positionsAlong(graph, depth, axis, rank)});
}

Value numberDiagonals(GraphBuilder &graph, const Expr &rows, const Expr &columns) {
  Value row = positionsAlong(graph, rows, 0, 2);
  return graph.sub(graph.iota(columns, 0), row);
}

Value keepTriangle(GraphBuilder &graph, Value x, Value diagonal, bool isUpper) {
  Value own = numberDiagonals(graph, graph.extent(x, -2), graph.extent(x, -1));
  return graph.select(graph.map(isUpper ? Function::Ge : Function::Le, {own, diagonal}), x, 0);
}

Value squeezeAll(GraphBuilder &graph, Value x) {
  SmallVector<int64_t> axes;
  for (auto [axis, extent] : llvm::enumerate(shapeOf(x))) {
    if (extent == 1)
      axes.push_back(int64_t(axis));
    else
      graph.requireForRank(max(extent - 2, -extent),
                           "axis " + Twine(axis) +
                               " is dynamic and must not be 1, since no axes are named");
  }
  return graph.squeeze(x, axes);
}

} // namespace tenon
