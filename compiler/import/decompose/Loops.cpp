// Loops of one iteration, and reading a tensor by the counter of a loop.
#include "compiler/import/decompose/Loops.h"

namespace tenon {

SmallVector<Value> iterate(GraphBuilder &graph, const Expr &count, ValueRange initial,
                           LoopBody body) {
  if (count != 1)
    return graph.loop(count, initial, body);
  SmallVector<Value> results = body(0, initial);
  for (Value &item : llvm::drop_begin(results, std::min(initial.size(), results.size())))
    item = graph.unsqueeze(item, 0);
  return results;
}

Value pick(GraphBuilder &graph, Value input, int64_t axis, const Expr &position) {
  // The body of a loop over an empty axis never runs, but must still be well formed.
  if (graph.extent(input, axis) == 0) {
    Shape shape(shapeOf(input));
    shape.erase(shape.begin() + graph.normalizeAxis(axis, rankOf(input)));
    return graph.splat(elementTypeOf(input), shape, 0);
  }
  return graph.squeeze(graph.sliceAxis(input, axis, position, 1), axis);
}

bool dependsOnIteration(GraphBuilder &graph, const Expr &expr) {
  bool depends = false;
  for (Operation *op = graph.getOpBuilder().getBlock()->getParentOp(); op; op = op->getParentOp())
    if (auto loop = dyn_cast<LoopOp>(op))
      expr.walk([&](const Atom &atom) { depends |= atom.name == loop.getCounter(); });
  return depends;
}

} // namespace tenon
