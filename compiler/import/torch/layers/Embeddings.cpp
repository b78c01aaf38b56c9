// Rows of a table, alone or in bags.
#include "compiler/import/decompose/Algorithms.h"
#include "compiler/import/torch/layers/Layers.h"

namespace tenon::torch {
namespace {

using enum Function;

/// Adds up the elements or rows of `values` that have the same one of `count` indices.
Value combineRows(GraphBuilder &graph, Function function, Value values, Value indices,
                  const Expr &count) {
  Shape shape(shapeOf(values).drop_front(rankOf(indices)));
  bool hasRows = !shape.empty();
  shape.insert(shape.begin(), count);
  Value start = graph.splat(elementTypeOf(values), shape, function == Max ? -INFINITY : 0);
  if (!hasRows)
    return graph.scatter(function, start, values, indices, -1);
  return graph.scatter(function, start, values, graph.unsqueeze(indices, -1),
                       {-1, rankOf(indices)});
}

/// -1 for none. Only `embedding_bag` itself counts a negative one from the end.
Expr getPaddingRow(GraphBuilder &graph, Node &node) {
  Expr row = node.getExpr("padding_idx", -1);
  bool wraps = node.getName() == "embedding_bag" && node.has("padding_idx") && provablyLess(row, 0);
  return wraps ? row + graph.extent(node.tensor("weight"), 0) : row;
}

Value isPadding(GraphBuilder &graph, Node &node, Value indices) {
  return graph.map(Eq, {indices, graph.dim(getPaddingRow(graph, node))});
}

/// What the options of an embedding do to the gradients of its rows; `rows` itself if nothing.
Value weighGradients(GraphBuilder &graph, Node &node, Value rows, Value indices,
                     const Expr &count) {
  node.ignore({"sparse"});
  if (node.getFlag("scale_grad_by_freq")) {
    Value ones = graph.splat(getComputeType(elementTypeOf(rows)), shapeOf(indices), 1);
    Value uses = graph.take(combineRows(graph, Add, ones, indices, count), indices, 0);
    rows = graph.convert(graph.div(rows, graph.unsqueeze(uses, -1)), elementTypeOf(rows));
  }
  if (getPaddingRow(graph, node) == -1)
    return rows;
  return graph.select(graph.unsqueeze(isPadding(graph, node, indices), -1), 0, rows);
}

Value lookUp(GraphBuilder &graph, Node &node, Value indices) {
  Value table = node.tensor("weight", 2);
  Value rows = graph.take(table, refuseNegative(graph, indices, graph.extent(table, 0)), 0);
  Value standIn = weighGradients(graph, node, rows, indices, graph.extent(table, 0));
  bool hasGradient = getInfo(Surrogate).accepts(elementTypeOf(rows));
  return standIn == rows || !hasGradient ? rows : graph.map(Surrogate, {rows, standIn});
}

Results importEmbedding(GraphBuilder &graph, Node &node) {
  return lookUp(graph, node, node.tensor("indices"));
}

Results importEmbeddingBackward(GraphBuilder &graph, Node &node) {
  Value indices = node.tensor("indices"), dy = node.tensor("grad_output", rankOf(indices) + 1);
  Expr count = node.getExpr("num_weights");
  graph.require(count, "it cannot have {0} rows", count);
  return combineRows(graph, Add, widen(graph, weighGradients(graph, node, dy, indices, count)),
                     indices, count);
}

Results importEmbeddingBag(GraphBuilder &graph, Node &node) {
  enum Mode : uint8_t { Sum, Mean, Largest };
  int64_t mode = node.getInt("mode", Sum);
  Value indices = node.tensor("indices", 1), offsets = node.tensor("offsets", 1);
  Value rows = widen(graph, lookUp(graph, node, indices));
  if (node.has("per_sample_weights"))
    rows = graph.mul(rows, graph.unsqueeze(node.tensor("per_sample_weights", 1), 1));
  Expr length = graph.extent(indices, 0), starts = graph.extent(offsets, 0);
  Expr bags = starts - node.getFlag("include_last_offset");
  graph.require(bags, "it needs a last offset");
  if (graph.hasFailed())
    return {};

  // An index is in the last bag that starts at or before it. Padding goes to one that is dropped.
  Value marks =
      combineRows(graph, Add, graph.splat(ElementType::I64, starts, 1), offsets, length + 1);
  Value bag = graph.sub(accumulate(graph, Add, graph.sliceAxis(marks, 0, 0, length), 0, false), 1);
  bag = graph.select(isPadding(graph, node, indices), graph.dim(bags), bag);
  auto combine = [&](Function function, Value values) {
    return graph.sliceAxis(combineRows(graph, function, values, bag, bags + 1), 0, 0, bags);
  };
  Value combined = combine(mode == Largest ? Max : Add, rows);
  Value sizes = graph.unsqueeze(combine(Add, graph.splat(elementTypeOf(rows), length, 1)), 1);
  return mode == Largest ? graph.select(graph.map(Eq, {sizes, 0}), 0, combined)
         : mode == Mean  ? graph.div(combined, graph.map(Max, {sizes, 1}))
                         : combined;
}

// clang-format off
const Operator operators[] = {
    {"embedding", importEmbedding, Aliasing::None, "Its gradient is dense, even with `sparse`."},
    {"embedding_dense_backward", importEmbeddingBackward},
    {"embedding_bag _embedding_bag _embedding_bag_forward_only", importEmbeddingBag, Aliasing::None,
     "Only the first result, which is all that `nn.EmbeddingBag` uses."},
};
// clang-format on

} // namespace

const Family embeddingFamily{"Embeddings", operators};

} // namespace tenon::torch
