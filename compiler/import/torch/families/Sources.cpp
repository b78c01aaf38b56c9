// Operators that make a tensor from numbers alone.
#include "compiler/import/decompose/Indexing.h"
#include "compiler/import/torch/families/Shared.h"

#include <numbers>

namespace tenon::torch {

Shape getNewShape(Node &node) {
  node.ignore({"self", "stride", "physical_layout"});
  if (node.has("size"))
    return node.getShape("size");
  return node.has("self") ? Shape(shapeOf(node.tensor("self"))) : Shape();
}

namespace {

template <int Default>
Results importFilled(GraphBuilder &graph, Node &node) {
  StringRef filling = node.has("value") ? "value" : node.has("s") ? "s" : "fill_value";
  return graph.broadcast(node.tensorAs(filling, node.getResultType(), Default), getNewShape(node));
}

Results importRange(GraphBuilder &graph, Node &node) {
  bool isWhole = !isFloat(node.promote({"start", "end", "step"}));
  std::optional<Expr> count = node.findResultExtent(0);
  if (!count && isWhole) {
    int64_t step = node.getInt("step", 1);
    Expr distance = node.getExpr("end") - node.getExpr("start", 0);
    if (step == 0 || step == INT64_MIN)
      return graph.fail("the step is {0}", step);
    count = max(ceilDiv(step < 0 ? -distance : distance, std::abs(step)), 0);
  }
  if (!count)
    return graph.fail("a range of floats must have a length that the archive states");
  ElementType type = isWhole || node.getResultType() == I64 ? I64
                     : count->isConstant()                  ? F64
                                                            : promote(node.getComputeType(), F32);
  Value steps = *scaleBy(node, "step", Array(graph, graph.iota(*count, 0)).as(type));
  return node.has("start") && !node.isZero("start") ? graph.add(steps, node.tensorAs("start", type))
                                                    : steps;
}

Results importIota(GraphBuilder &graph, Node &node) {
  node.ignore({"requires_grad"});
  Value steps = *scaleBy(node, "step", {graph, graph.iota(node.getShape("length"), 0)});
  return graph.add(steps, node.tensorAs("start", I64));
}

/// Each half is measured from its own end, so that both ends are exact.
template <bool IsLog>
Results importSpaced(GraphBuilder &graph, Node &node) {
  Expr count = node.getExpr("steps");
  graph.require(count, "it cannot take {0} steps", count);
  bool isWhole = isInteger(node.getResultType());
  ElementType type = isWhole || IsLog ? promote(node.getResultType(), F64) : node.getComputeType();
  auto getEnd = [&](StringRef name) {
    return Array(graph, node.tensorAs(name, isWhole && !IsLog ? I64 : type)).as(type);
  };
  Array start = getEnd("start"), end = getEnd("end"), position(graph, graph.iota(count, 0));
  Array last(graph, graph.dim(max(count - 1, 1))), step = (end - start) / last.as(type);
  Array points = where(position < Array(graph, graph.dim(max(floorDiv(count, 2), 1))),
                       start + step * position.as(type), end - step * (last - position).as(type));
  return *(IsLog ? of(Pow, node.getFloat("base", 10), points) : points);
}

Results importEye(GraphBuilder &graph, Node &node) {
  Expr rows = node.getExpr("n"), columns = node.getExpr("m", rows);
  graph.require({rows, columns}, "a matrix cannot be {0} by {1}", {rows, columns});
  return graph.map(Eq, {numberDiagonals(graph, rows, columns), 0});
}

template <Function side>
Results importTriangleIndices(GraphBuilder &graph, Node &node) {
  Expr rows = node.getExpr("row"), columns = node.getExpr("col");
  graph.require({rows, columns}, "a matrix cannot be {0} by {1}", {rows, columns});
  Value diagonals = numberDiagonals(graph, rows, columns);
  Value isInside = graph.map(side, {diagonals, node.tensorAs("offset", I64, 0)});
  return stack(graph, findCoordinates(graph, node, isInside), 0);
}

/// `shape` takes positions from 0 to 1.
template <Array (*shape)(Node &, Array)>
Results importWindow(GraphBuilder &graph, Node &node) {
  Expr length = node.getExpr("window_length");
  graph.require(length, "a window cannot have {0} elements", length);
  ElementType type = node.getComputeType();
  Array span(graph, graph.dim(max(length - !node.getFlag("periodic", true), 1)));
  Array window = shape(node, Array(graph, graph.iota(length, 0)).as(type) / span.as(type));
  return *where(Array(graph, graph.dim(length)) == 1, 1, window);
}

Array wave(Array position, int periods) {
  return of(Cos, position * (2 * std::numbers::pi * periods));
}
Array hann(Node &, Array x) { return 0.5 - 0.5 * wave(x, 1); }
Array hamming(Node &node, Array x) {
  return node.getFloat("alpha", 0.54) - node.getFloat("beta", 0.46) * wave(x, 1);
}
Array blackman(Node &, Array x) { return 0.42 - 0.5 * wave(x, 1) + 0.08 * wave(x, 2); }
Array bartlett(Node &, Array x) { return 1 - of(Abs, 2 * x - 1); }

// clang-format off
const Operator operators[] = {
    {"zeros zeros_like new_zeros zero _efficientzerotensor", importFilled<0>},
    {"empty empty_like empty_strided empty_permuted new_empty new_empty_strided", importFilled<0>,
     Aliasing::None, "The elements are 0."},
    {"ones ones_like new_ones",                     importFilled<1>},
    {"full full_like new_full fill scalar_tensor",  importFilled<0>},
    {"arange",                                      importRange},
    {"prims.iota",                                  importIota},
    {"linspace",                                    importSpaced<false>},
    {"logspace",                                    importSpaced<true>},
    {"eye",                                         importEye},
    {"tril_indices",                                importTriangleIndices<Le>},
    {"triu_indices",                                importTriangleIndices<Ge>},
    {"hann_window",                                 importWindow<hann>},
    {"hamming_window",                              importWindow<hamming>},
    {"blackman_window",                             importWindow<blackman>},
    {"kaiser_window",                               importWindow<[](Node &node, Array x) { return kaiser(x, node.getFloat("beta", 12)); }>},
    {"bartlett_window",                             importWindow<bartlett>},
};
// clang-format on

} // namespace

const Family sourceFamily{"New tensors", operators};

} // namespace tenon::torch
