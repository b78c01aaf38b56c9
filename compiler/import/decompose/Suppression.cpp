// A tenon.suppress gives a table with a row for each class, whose entries are then listed.
#include "compiler/import/decompose/Suppression.h"

#include "compiler/dialect/Algorithms.h"
#include "compiler/import/decompose/Selection.h"
#include "compiler/reference/KnownValues.h"

namespace tenon {

Value suppressBoxes(GraphBuilder &graph, Value boxes, Value scores, const Suppression &options) {
  if (graph.hasFailed())
    return boxes;
  Expr batch = graph.extent(scores, 0), classes = graph.extent(scores, 1);
  Expr most = graph.extent(scores, 2);
  if (std::optional<Shape> limit = KnownValues().getExprs(options.limit))
    most = min(most, max(limit->front(), 0));
  SmallVector<Value> operands{boxes, scores, options.iouThreshold, options.limit};
  if (options.scoreThreshold)
    operands.push_back(options.scoreThreshold);
  Value table = suppressInClasses(graph, operands, most);
  if (graph.hasFailed())
    return boxes;
  if (batch * classes * most == 0)
    return graph.splat(ElementType::I64, {0, 3}, 0);

  Value places = findTrue(graph, graph.map(Function::Ge, {table, 0}), "kept");
  Value owners = graph.div(places, graph.dim(most)),
        entries = graph.div(owners, graph.dim(classes));
  Value numbers = graph.take(flatten(graph, table), places, 0);
  return stack(graph, {entries, graph.sub(owners, graph.mul(entries, graph.dim(classes))), numbers},
               1);
}

} // namespace tenon
