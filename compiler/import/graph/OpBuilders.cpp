// Fills in defaults, and checks what the dialect takes for granted.
#include "compiler/import/graph/OpBuilders.h"

#include "compiler/dialect/Attention.h"
#include "compiler/dialect/Extern.h"
#include "compiler/import/graph/SliceBounds.h"
#include "compiler/import/graph/Spelling.h"

namespace tenon::graph {

static Integers ones(int64_t count) { return Integers(std::max<int64_t>(count, 0), 1); }

Shape getShape(GraphBuilder &graph, const Operands &node) {
  auto shape = node.get<Shape>("shape");
  for (auto [axis, extent] : llvm::enumerate(shape))
    graph.require(extent, "axis " + Twine(axis) + " of the shape has the negative extent {0}",
                  extent);
  return shape;
}

Function getReduction(GraphBuilder &graph, const Operands &node) {
  auto name = node.get<std::string>("function");
  std::optional<Function> function = parseFunction(name);
  if (!function)
    graph.fail("cannot reduce with \"{0}\"; use add, mul, min or max", name);
  return function.value_or(Function::Add);
}

Results buildDims(GraphBuilder &graph, const Operands &node) {
  auto values = node.get<Shape>("values");
  return {graph.dims(values, node.get<Integers>("shape", {int64_t(values.size())}))};
}

Results buildTranspose(GraphBuilder &graph, const Operands &node) {
  auto permutation = node.get<Integers>("permutation");
  for (int64_t &axis : permutation)
    axis = graph.normalizeAxis(axis, rankOf(node.inputs[0]));
  return {graph.transpose(node.inputs[0], permutation)};
}

Results buildSlice(GraphBuilder &graph, const Operands &node) {
  Value input = node.inputs[0];
  Shape starts = node.get<Shape>("starts"), shape = getShape(graph, node);
  auto steps = node.get<Integers>("steps", ones(rankOf(input)));
  Value result = graph.slice(input, starts, steps, shape);
  if (!graph.hasFailed())
    requireSliceInside(graph, shapeOf(input), starts, steps, shape, node.loops);
  return {result};
}

Results buildSplit(GraphBuilder &graph, const Operands &node) {
  auto axis = node.get<int64_t>("axis");
  auto sizes = node.get<Shape>("sizes");
  if (!node.find("sizes")) {
    auto count = int64_t(node.outputCount);
    Expr length = graph.extent(node.inputs[0], axis);
    sizes.assign(count, floorDiv(length, count));
    graph.require(sizes[0] * count - length,
                  "axis " + Twine(axis) + " has extent {0}, which does not divide into " +
                      Twine(count) + " equal parts; give their \"sizes\"",
                  length);
  }
  if (sizes.size() != node.outputCount)
    return {graph.fail("there are {0} sizes for {1} outputs", sizes.size(), node.outputCount)};
  return graph.split(node.inputs[0], axis, sizes);
}

Results buildGather(GraphBuilder &graph, const Operands &node) {
  ValueRange indices = ArrayRef(node.inputs).drop_front();
  Shape shape = getShape(graph, node);
  if (!node.find("shape"))
    for (Value index : indices)
      shape = graph.broadcastShapes(shape, shapeOf(index));
  return {graph.gather(node.inputs[0], indices, node.get<Integers>("axes"), shape)};
}

Results buildScatter(GraphBuilder &graph, const Operands &node) {
  auto function = node.find("function") ? std::optional(getReduction(graph, node)) : std::nullopt;
  return {graph.scatter(function, node.inputs[0], node.inputs[1],
                        ArrayRef(node.inputs).drop_front(2), node.get<Integers>("axes"))};
}

Results buildPool(GraphBuilder &graph, const Operands &node) {
  Integers unit = ones(rankOf(node.inputs[0]));
  return {graph.pool(getReduction(graph, node), node.inputs[0], node.get<Integers>("window"),
                     node.get("strides", unit), node.get("dilations", unit))};
}

Results buildConv(GraphBuilder &graph, const Operands &node) {
  Integers unit = ones(rankOf(node.inputs[0]) - 2);
  return {graph.conv(node.inputs[0], node.inputs[1], node.get("strides", unit),
                     node.get("dilations", unit), node.get<int64_t>("groups", 1))};
}

Results buildAttention(GraphBuilder &graph, const Operands &node) {
  Attention attention{node.inputs[0], node.inputs[1], node.inputs[2]};
  std::string text = node.get<std::string>("changes");
  SmallVector<StringRef> names;
  StringRef(text).split(names, ' ', -1, /*KeepEmpty=*/false);
  auto positions = node.get("positions", Integers(names.size(), 0));
  if (positions.size() != names.size())
    return {graph.fail("there are {0} positions for {1} changes", positions.size(), names.size())};
  ArrayRef<Value> others = ArrayRef(node.inputs).drop_front(3);
  for (auto [name, position] : llvm::zip(names, positions)) {
    std::optional<Function> function = parseFunction(name);
    if (!function)
      return {graph.fail("there is no function \"{0}\"", name)};
    attention.changes.push_back(
        {*function, position,
         llvm::to_vector<2>(others.take_front(getInfo(*function).operandCount - 1))});
    others = others.drop_front(attention.changes.back().others.size());
  }
  std::optional<Blind> blind = symbolizeBlind(node.get<std::string>("blind", "nan"));
  if (!blind || !others.empty())
    return {graph.fail(blind ? "it has more inputs than its changes take"
                             : "\"blind\" must be nan, zero or nan_zero")};
  attention.blind = *blind;
  for (auto [end, name] : {std::pair(&attention.first, "first"), {&attention.last, "last"}})
    if (node.find(name))
      *end = node.get<Expr>(name);
  return {attention.build(graph)};
}

Results buildExtern(GraphBuilder &graph, const Operands &node) {
  auto keys = node.get<std::string>("keys"), typeNames = node.get<std::string>("types");
  auto ranks = node.get<Integers>("ranks");
  auto allExtents = node.get<Shape>("extents");
  Extern callee{node.get<std::string>("function"), node.get<std::string>("gradient")};
  SmallVector<StringRef> names;
  llvm::SplitString(keys, callee.keys);
  llvm::SplitString(typeNames, names);
  SmallVector<TensorType> types;
  ShapeRef extents = allExtents;
  for (auto [name, rank] : llvm::zip(names, ranks)) {
    llvm::Expected<ElementType> type = findElementType(name);
    if (!type)
      return {graph.fail(type.takeError())};
    if (uint64_t(rank) > extents.size())
      break;
    types.push_back(
        TensorType::get(graph.getOpBuilder().getContext(), *type, extents.take_front(rank)));
    extents = extents.drop_front(rank);
  }
  if (!llvm::all_equal({types.size(), names.size(), ranks.size()}) || !extents.empty())
    graph.fail(
        "\"types\" and \"ranks\" need an entry for each output, and \"extents\" one for each "
        "of their axes");
  return callExtern(graph, callee, node.inputs, types);
}

Results buildIf(GraphBuilder &graph, const Operands &node) {
  auto branch = [&](StringRef name) {
    return [&, name] { return node.buildNested(*node.get<SubgraphRef>(name), {}, std::nullopt); };
  };
  return graph.ifElse(node.inputs[0], branch("then"), branch("else"));
}

Results buildLoop(GraphBuilder &graph, const Operands &node, bool isConditional) {
  if (node.loops.size() >= Expr::maxIndices)
    return {graph.fail("loops are nested more than {0} deep", Expr::maxIndices)};
  auto count = node.find("count") ? std::optional(node.get<Expr>("count")) : std::nullopt;
  auto body = [&](const Expr &iteration, ValueRange carried) {
    return node.buildNested(
        *node.get<SubgraphRef>("body"), carried,
        Loop{node.get<std::string>("counter"), iteration, isConditional ? std::nullopt : count});
  };
  return isConditional ? graph.loopWhile(count, node.inputs, body)
                       : graph.loop(*count, node.inputs, body);
}

Results buildSize(GraphBuilder &graph, const Operands &node) {
  auto name = node.get<std::string>("symbol");
  auto limit = node.find("limit") ? std::optional(node.get<Expr>("limit")) : std::nullopt;
  node.defineSize(name, graph.size(node.inputs[0], limit, name));
  return {};
}

Results buildExtent(GraphBuilder &graph, const Operands &node) {
  node.defineSize(node.get<std::string>("symbol"), max(node.get<Expr>("value"), 0));
  return {};
}

Results buildRequire(GraphBuilder &graph, const Operands &node) {
  graph.require(node.get<Shape>("conditions"), node.get<std::string>("message"),
                node.get<Shape>("values"));
  return {};
}

} // namespace tenon::graph
