// Operators that make a tensor from attributes and shapes.
#include "compiler/import/decompose/DataExtents.h"
#include "compiler/import/decompose/Indexing.h"
#include "compiler/import/onnx/Operators.h"

namespace tenon::onnx {
namespace {

using enum ElementType;

Results importConstant(GraphBuilder &graph, Node &node) {
  if (node.hasAttribute("value_int"))
    return graph.dim(node.getInt("value_int"));
  if (node.hasAttribute("value_float"))
    return graph.scalar(F32, node.getFloat("value_float"));
  if (node.hasAttribute("value_ints")) {
    SmallVector<int64_t> values = node.getInts("value_ints");
    return graph.dims(toShape(values), std::ssize(values));
  }
  if (node.hasAttribute("value_floats")) {
    auto values = llvm::to_vector_of<float>(node.getFloats("value_floats"));
    return graph.constant(HostTensor::from<float>(F32, std::ssize(values), values));
  }
  if (node.hasAttribute("value_string") || node.hasAttribute("value_strings"))
    return graph.fail("the element type string is not supported");
  return {node.getConstant(node.hasAttribute("sparse_value") ? "sparse_value" : "value")};
}

Results importConstantOfShape(GraphBuilder &graph, Node &node) {
  Shape shape = node.knownShape(0);
  Item fill = node.hasAttribute("value") ? node.getConstant("value") : graph.scalar(F32, 0);
  fill.tensor = graph.broadcast(graph.reshape(fill.tensor, {}), shape);
  return {fill};
}

Results importShape(GraphBuilder &graph, Node &node) {
  ShapeRef shape = shapeOf(node.input(0));
  int64_t rank = std::ssize(shape);
  auto getBound = [&](StringRef name, int64_t fallback) {
    int64_t bound = node.getInt(name, fallback);
    return std::clamp<int64_t>(bound < 0 ? bound + rank : bound, 0, rank);
  };
  int64_t start = getBound("start", 0), count = std::max<int64_t>(getBound("end", rank) - start, 0);
  return graph.dims(shape.slice(start, count), count);
}

Results importSize(GraphBuilder &graph, Node &node) {
  return graph.dim(typeOf(node.input(0)).getElementCount());
}

/// The number of steps of `delta` from `start` to `limit`, if they are integers and that has a
/// bound.
std::optional<Expr> countRangeOfData(GraphBuilder &graph, DataExtents &extents, Value start,
                                     Value limit, int64_t delta) {
  if (!isInteger(elementTypeOf(start)))
    return std::nullopt;
  if (delta < 0)
    std::swap(start, limit);
  Expr stride = delta < 0 ? -Expr(delta) : delta;
  // A size that is shared with other users of these values keeps their shapes equal.
  if (std::optional<Shape> from = extents.getExprs(start))
    if (std::optional<Shape> to = extents.getExprs(limit))
      return max(ceilDiv(to->front() - from->front(), stride), 0);
  std::optional<Expr> low = extents.findBounds(start).low, high = extents.findBounds(limit).high;
  if (!low || !high)
    return std::nullopt;
  start = graph.convert(start, I64);
  Value distance = graph.sub(graph.map(Function::Max, {limit, start}), start);
  return graph.size(graph.div(graph.add(distance, graph.dim(stride - 1)), graph.dim(stride)),
                    max(ceilDiv(*high - *low, stride), 0), "length");
}

/// For any values at all. Floats are counted in f64.
Expr countUnboundedRange(GraphBuilder &graph, Node &node) {
  using enum Function;
  bool isWhole = isInteger(elementTypeOf(node.input(0)));
  auto get = [&](size_t index) {
    return graph.convert(node.scalarInput(index), isWhole ? I64 : F64);
  };
  Value distance = graph.sub(get(1), get(0)), delta = get(2);
  Value count =
      isWhole ? graph.div(graph.add(distance, graph.sub(delta, graph.map(Sign, {delta}))), delta)
              : graph.convert(graph.map(Ceil, {graph.div(distance, delta)}), I64);
  // A step of 0 is an error, which a negative size reports.
  return graph.size(graph.select(graph.map(Eq, {delta, 0}), -1, graph.map(Max, {count, 0})),
                    std::nullopt, "length");
}

Expr countRange(GraphBuilder &graph, Node &node) {
  if (!node.isConstant(node.input(2)))
    return countUnboundedRange(graph, node);
  double delta = node.knownFloat(2, "delta");
  if (delta == 0)
    graph.fail("delta is 0");
  auto isWhole = [&](Value value) { return node.findExprs(value).has_value(); };
  if (!graph.hasFailed() && llvm::all_of(node.uniformInputs(), isWhole)) {
    auto get = [&](size_t index) { return node.findExprs(node.input(index))->front(); };
    Expr distance = get(1) - get(0);
    return max(delta > 0 ? ceilDiv(distance, get(2)) : ceilDiv(-distance, -get(2)), 0);
  }
  if (!graph.hasFailed() && std::abs(delta) < INT32_MAX)
    if (std::optional<Expr> count = countRangeOfData(graph, node.getDataExtents(), node.input(0),
                                                     node.input(1), int64_t(delta)))
      return *count;
  if (!node.isConstant(node.input(0)) || !node.isConstant(node.input(1)))
    return countUnboundedRange(graph, node);
  double start = node.knownFloat(0, "start"), limit = node.knownFloat(1, "limit");
  double count = (limit - start) / delta;
  if (!(count < 0x1p56)) {
    graph.fail("the range from {0} to {1} has too many elements", start, limit);
    return 0;
  }
  return int64_t(std::ceil(std::max(count, 0.0)));
}

Results importRange(GraphBuilder &graph, Node &node) {
  node.ignore({"stash_type"}); // steps never have less than f32's precision
  Value start = widen(graph, node.scalarInput(0)), delta = widen(graph, node.scalarInput(2));
  node.scalarInput(1);
  Value steps = graph.convert(graph.iota(countRange(graph, node), 0), elementTypeOf(start));
  if (node.findExprs(delta) != Shape{1})
    steps = graph.mul(steps, delta);
  return graph.convert(node.findExprs(start) == Shape{0} ? steps : graph.add(steps, start),
                       elementTypeOf(node.input(0)));
}

Results importEyeLike(GraphBuilder &graph, Node &node) {
  Value like = node.input(0, 2), rows = graph.iota(shapeOf(like), 0);
  Value diagonal = graph.sub(graph.iota(shapeOf(like), 1), rows);
  return graph.convert(graph.map(Function::Eq, {diagonal, graph.dim(node.getInt("k", 0))}),
                       node.getElementType("dtype", elementTypeOf(like)));
}

Results importOneHot(GraphBuilder &graph, Node &node) {
  Value indices = graph.convert(node.input(0), I64), values = graph.reshape(node.input(2), {2});
  Expr depth = isInteger(elementTypeOf(node.input(1)))
                   ? node.knownShape(1, "depth", 1)[0]
                   : int64_t(std::fmin(std::fmax(node.knownFloat(1, "depth"), -1), 0x1p60));
  if (node.getOpset() >= 11) {
    Value fromEnd = graph.add(indices, graph.dim(depth));
    indices = graph.select(graph.map(Function::Lt, {indices, 0}), fromEnd, indices);
  }
  Value isHot = oneHot(graph, indices, depth, node.getInt("axis", -1));
  Value off = graph.sliceAxis(values, 0, 0, 1);
  return graph.select(isHot, graph.sliceAxis(values, 0, 1, 1), off);
}

// clang-format off
const Operator operators[] = {
    {"Constant",        since(1),  0, importConstant},
    {"ConstantOfShape", since(9),  1, importConstantOfShape},
    {"EyeLike",         since(9),  1, importEyeLike},
    {"OneHot",          since(9),  3, importOneHot, "Constant: a `depth` that is a float."},
    {"Range",           since(11), 3, importRange},
    {"Shape",           since(1),  1, importShape},
    {"Size",            since(1),  1, importSize},
};
// clang-format on

} // namespace

const Family sourceFamily{"Constants and generators", operators};

} // namespace tenon::onnx
