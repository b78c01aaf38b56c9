// Operators that make tensors out of shapes and numbers.
#include "compiler/import/decompose/Indexing.h"
#include "compiler/import/tflite/Operators.h"

namespace tenon::tflite {
namespace {

using enum Function;

Value toOutputType(GraphBuilder &graph, Invocation &node, ShapeRef extents) {
  return graph.convert(graph.dims(extents, std::ssize(extents)), node.getOutputType());
}

Results importShape(GraphBuilder &graph, Invocation &node) {
  return toOutputType(graph, node, shapeOf(node.input(0)));
}

Results importRank(GraphBuilder &graph, Invocation &node) {
  return graph.scalar(node.getOutputType(), double(rankOf(node.input(0))));
}

Results importBroadcastArgs(GraphBuilder &graph, Invocation &node) {
  Shape first = node.knownExprs(0, "shape");
  return toOutputType(graph, node, graph.broadcastShapes(first, node.knownExprs(1, "shape")));
}

Results importFill(GraphBuilder &graph, Invocation &node) {
  Shape shape = node.knownShape(0);
  return graph.broadcast(node.scalarInput(1), shape);
}

Results importZerosLike(GraphBuilder &graph, Invocation &node) {
  return graph.splat(node.getOutputType(), shapeOf(node.input(0)), 0);
}

Expr countRange(GraphBuilder &graph, Invocation &node) {
  double step = node.knownFloat(2, "step");
  if (step == 0)
    graph.fail("the step is 0");
  if (graph.hasFailed())
    return 0;
  if (isInteger(elementTypeOf(node.input(0)))) {
    Expr start = node.knownExpr(0, "start"), distance = node.knownExpr(1, "limit") - start;
    auto stride = int64_t(std::clamp(std::abs(step), 1.0, 0x1p56));
    return max(ceilDiv(step > 0 ? distance : -distance, stride), 0);
  }
  auto start = float(node.knownFloat(0, "start"));
  float count = (float(node.knownFloat(1, "limit")) - start) / float(step);
  if (count < 0x1p56F)
    return int64_t(std::ceil(std::max(count, 0.0F)));
  graph.fail("the range has too many elements");
  return 0;
}

Results importRange(GraphBuilder &graph, Invocation &node) {
  Value start = node.scalarInput(0);
  Value steps = graph.convert(graph.iota(countRange(graph, node), 0), elementTypeOf(start));
  return graph.add(graph.mul(steps, node.scalarInput(2)), start);
}

Results importOneHot(GraphBuilder &graph, Invocation &node) {
  Value indices = node.indexInput(0);
  Value isHot = oneHot(graph, indices, node.knownExpr(1, "depth"),
                       node.options<stored::OneHotOptions>().axis());
  return graph.map(Select, {isHot, node.scalarInput(2), node.scalarInput(3)});
}

// clang-format off
const Operator operators[] = {
    {"BROADCAST_ARGS", 2, Unquantized, importBroadcastArgs, "Known: both shapes."},
    {"FILL",           2, Exact,       importFill, "Known: the shape."},
    {"ONE_HOT",        4, Unquantized, importOneHot, "Known: the depth."},
    {"RANGE",          3, Unquantized, importRange,
     "Known: the start and the limit. Constant: the step, and all three if they are floats."},
    {"RANK",           1, Exact,       importRank},
    {"SHAPE",          1, Exact,       importShape},
    {"ZEROS_LIKE",     1, Unquantized, importZerosLike},
};
// clang-format on

} // namespace

const Family sourceFamily{"Shapes and generators", operators};

} // namespace tenon::tflite
