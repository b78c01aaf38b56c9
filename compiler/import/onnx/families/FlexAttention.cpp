// Attention whose scores and weights pass through subgraphs. It is spelled out here, and
// simplification recovers a tenon.attention where those are elementwise.
#include "compiler/import/decompose/Movement.h"
#include "compiler/import/onnx/families/Bodies.h"

namespace tenon::onnx {
namespace {

Results importFlexAttention(GraphBuilder &graph, Node &node) {
  ElementType type = elementTypeOf(node.input(0));
  ElementType precision = node.getElementType("softmax_precision", promote(type, ElementType::F32));
  Value query = node.input(0, 4);
  Expr heads = graph.extent(query, 1), groups = graph.extent(node.input(1, 4), 1);
  graph.require(groups - 1, "the keys have no heads");
  if (graph.hasFailed())
    return query;
  Expr groupSize = floorDiv(heads, groups);
  graph.unify(heads, groupSize * groups, "it has {0} heads, but those of the keys serve {1}");
  auto getShared = [&](size_t index) {
    return repeat(graph, widen(graph, node.input(index, 4)), 1, groupSize);
  };
  Bodies bodies(graph, node);
  auto modify = [&](StringRef name, Value x) {
    if (!node.hasAttribute(name))
      return x;
    return graph.conform(bodies.build(name, x, 1)[0], typeOf(x), "the output of " + name);
  };

  query = widen(graph, query);
  Value scores = graph.matmul(query, graph.moveAxis(getShared(1), 3, 2));
  Value size = graph.convert(graph.dim(graph.extent(query, 3)), elementTypeOf(query));
  scores = node.hasAttribute("scale")
               ? graph.mul(scores, node.getFloat("scale"))
               : graph.mul(scores, graph.div(1, graph.map(Function::Sqrt, {size})));
  Value weights = graph.softmax(modify("score_mod", graph.convert(scores, precision)), 3);
  weights = modify("prob_mod", weights);
  return bodies.finish(graph.convert(graph.matmul(weights, getShared(2)), type));
}

const Operator operators[] = {{"FlexAttention", 1, 3, importFlexAttention}};

} // namespace

const Family flexAttentionFamily{"Attention", operators};

} // namespace tenon::onnx
