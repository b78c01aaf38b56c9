// Operators that read or write elements by position.
#include "compiler/import/decompose/Indexing.h"
#include "compiler/import/onnx/Operators.h"

namespace tenon::onnx {
namespace {

using enum Function;

/// Indices that step evenly are a slice, which costs nothing and cannot fail at run time.
std::optional<Value> takeBySlicing(GraphBuilder &graph, Node &node, Value data, Value indices,
                                   int64_t axis) {
  constexpr int64_t maxIndices = 4096;
  if (!isInteger(elementTypeOf(indices)) || !provablyLessEqual(elementCountOf(indices), maxIndices))
    return std::nullopt;
  std::optional<Shape> positions = node.findExprs(indices);
  if (!positions || positions->empty() || dependsOnIteration(graph, positions->front()))
    return std::nullopt;
  Expr length = graph.extent(data, axis);
  for (Expr &position : *positions) {
    if (provablyLess(position, 0))
      position += length;
    else if (!provablyNonNegative(position))
      return std::nullopt;
  }
  Expr first = positions->front(), last = positions->back();
  Expr step = positions->size() > 1 ? (*positions)[1] - first : 1;
  for (auto [count, position] : llvm::enumerate(*positions))
    if (position != first + step * int64_t(count))
      return std::nullopt;
  if (!step.isConstant() || step == 0)
    return std::nullopt;
  Shape margins{first, last, length - 1 - first, length - 1 - last};
  // A body that never runs may have a bad index, so there it is left to the run.
  if (!isa<FuncOp>(graph.getOpBuilder().getBlock()->getParentOp()) &&
      llvm::any_of(margins, [](const Expr &margin) { return provablyLess(margin, 0); }))
    return std::nullopt;
  graph.require(margins, "an index lies outside axis " + Twine(axis) + ", which has extent {0}",
                length);
  Value slice = graph.sliceAxis(data, axis, first, std::ssize(*positions), step.getConstantTerm());
  return reshapeAxes(graph, slice, axis, 1, shapeOf(indices));
}

Results importGather(GraphBuilder &graph, Node &node) {
  Value data = node.input(0), indices = node.input(1);
  int64_t axis = node.getAxis(rankOf(data), 0);
  if (std::optional<Value> slice = takeBySlicing(graph, node, data, indices, axis))
    return *slice;
  return graph.take(data, indices, axis);
}

Results importGatherElements(GraphBuilder &graph, Node &node) {
  Value data = node.input(0), indices = node.input(1, rankOf(data));
  return takeAlong(graph, data, indices, node.getAxis(rankOf(data), 0));
}

Results importGatherND(GraphBuilder &graph, Node &node) {
  Value data = node.input(0);
  Addresses at = splitCoordinates(graph, data, node.input(1), node.getInt("batch_dims", 0));
  return graph.gather(data, at.coordinates, at.axes, at.shape);
}

/// Writes input 2 into input 0.
Value scatterUpdates(GraphBuilder &graph, Node &node, const Addresses &at) {
  Value data = node.input(0);
  auto reduction = node.getEnum<std::optional<Function>>("reduction", {{"none", std::nullopt},
                                                                       {"add", Add},
                                                                       {"mul", Mul},
                                                                       {"max", Max},
                                                                       {"min", Min},
                                                                       {"mean", Add}});
  Value updates = graph.conform(node.input(2), typeOf(data).withShape(at.shape), "input 2");
  if (node.getString("reduction", "") != "mean")
    return graph.scatter(reduction, data, updates, at.coordinates, at.axes);
  // The old element counts too. Dividing first keeps the sum from overflowing.
  ElementType type = elementTypeOf(data);
  ElementType wide = !isInteger(type) ? getComputeType(type)
                     : isSigned(type) ? ElementType::I64
                                      : ElementType::U64;
  auto add = [&](Value base, Value terms) {
    return graph.scatter(Add, base, terms, at.coordinates, at.axes);
  };
  Value counts = add(graph.splat(wide, shapeOf(data), 1), graph.splat(wide, at.shape, 1));
  Value shares = graph.gather(counts, at.coordinates, at.axes, at.shape);
  auto sumOf = [&](Function part) {
    return add(graph.map(part, {data, counts}), graph.map(part, {updates, shares}));
  };
  Value mean = sumOf(Div);
  if (isInteger(type)) {
    Value rests = sumOf(Rem);
    mean = graph.add(mean, graph.div(graph.sub(rests, graph.map(Mod, {rests, counts})), counts));
  }
  return graph.convert(mean, type);
}

Results importScatterElements(GraphBuilder &graph, Node &node) {
  int64_t rank = rankOf(node.input(0));
  Value indices = node.input(1, rank);
  return scatterUpdates(
      graph, node,
      {{indices}, shareAllAxesBut(node.getAxis(rank, 0), rank), Shape(shapeOf(indices))});
}

Results importScatterND(GraphBuilder &graph, Node &node) {
  return scatterUpdates(graph, node, splitCoordinates(graph, node.input(0), node.input(1), 0));
}

Results importTrilu(GraphBuilder &graph, Node &node) {
  Value bound = node.hasInput(1) ? node.scalarInput(1) : graph.dim(0);
  return keepTriangle(graph, node.input(0), bound, node.getFlag("upper", true));
}

Results importReverseSequence(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  return reverseSequences(graph, x, node.input(1, 1), node.getInt("batch_axis", 1),
                          node.getInt("time_axis", 0));
}

Results importTensorScatter(GraphBuilder &graph, Node &node) {
  Value cache = node.input(0), update = node.input(1, rankOf(cache));
  int64_t rank = rankOf(cache), axis = node.getAxis(rank, -2);
  Value positions = positionsAlong(graph, graph.extent(update, axis), axis, rank);
  if (node.hasInput(2))
    positions = graph.add(positions, alongAxis(graph, node.input(2, 1), 0, rank));
  if (node.getChoice("mode", {"linear", "circular"}) == "circular")
    positions = graph.map(Mod, {positions, graph.dim(graph.extent(cache, axis))});
  return graph.scatter(std::nullopt, cache, update, positions, shareAllAxesBut(axis, rank));
}

// clang-format off
const Operator operators[] = {
    {"Gather",          since(1),  2,      importGather},
    {"GatherElements",  since(11), 2,      importGatherElements},
    {"GatherND",        since(11), 2,      importGatherND,
     "The last extent of `indices` is constant."},
    {"ReverseSequence", since(10), 2,      importReverseSequence},
    {"Scatter",         {9, 10},   3,      importScatterElements},
    {"ScatterElements", since(11), 3,      importScatterElements,
     "Of updates to one element, the last wins."},
    {"ScatterND",       since(11), 3,      importScatterND, "As for GatherND and ScatterElements."},
    {"TensorScatter",   since(24), {2, 3}, importTensorScatter},
    {"Trilu",           since(14), {1, 2}, importTrilu},
};
// clang-format on

} // namespace

const Family indexingFamily{"Indexing", operators};

} // namespace tenon::onnx
