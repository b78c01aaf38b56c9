// Operators that combine, accumulate or rank the elements along some axes.
#include "compiler/import/decompose/Algorithms.h"
#include "compiler/import/decompose/DataExtents.h"
#include "compiler/import/decompose/Statistics.h"
#include "compiler/import/onnx/Operators.h"

namespace tenon::onnx {
namespace {

using enum Function;
using Reducer = Value (*)(GraphBuilder &, Value, Axes);

template <Function function>
Value plain(GraphBuilder &graph, Value x, Axes axes) {
  return graph.reduce(function, x, axes);
}

/// Roots and logarithms of integers are taken in f64, and truncated at the end.
Value toFloat(GraphBuilder &graph, Value x) {
  return isFloat(elementTypeOf(x)) ? widen(graph, x) : graph.convert(x, ElementType::F64);
}

Value sumOfMagnitudes(GraphBuilder &graph, Value x, Axes axes) {
  return graph.reduce(Add, graph.map(Abs, {x}), axes);
}

Value sumOfSquares(GraphBuilder &graph, Value x, Axes axes) {
  x = widen(graph, x);
  return graph.reduce(Add, graph.mul(x, x), axes);
}

Value length(GraphBuilder &graph, Value x, Axes axes) {
  return graph.map(Sqrt, {sumOfSquares(graph, toFloat(graph, x), axes)});
}

Value logOfSum(GraphBuilder &graph, Value x, Axes axes) {
  return graph.map(Log, {graph.reduce(Add, toFloat(graph, x), axes)});
}

Value logOfSumOfExp(GraphBuilder &graph, Value x, Axes axes) {
  return logSumExp(graph, toFloat(graph, x), axes);
}

template <Reducer reducer>
Results importReduce(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  SmallVector<int64_t> axes = node.getIntsOrInput("axes", 1);
  if (!node.getFlag("noop_with_empty_axes") && axes.empty())
    axes = axisRange(0, rankOf(x));
  // Exporters do repeat axes here, which changes nothing.
  for (int64_t &axis : axes)
    axis = graph.normalizeAxis(axis, rankOf(x));
  llvm::sort(axes);
  axes.erase(llvm::unique(axes), axes.end());
  Value result = graph.convert(reducer(graph, x, axes), elementTypeOf(x));
  return node.getFlag("keepdims", true) ? result : graph.squeeze(result, axes);
}

template <Function extreme>
Results importArgExtreme(GraphBuilder &graph, Node &node) {
  int64_t axis = node.getAxis(rankOf(node.input(0)), 0);
  Value result =
      findExtreme(graph, extreme, node.input(0), axis, node.getFlag("select_last_index"));
  return node.getFlag("keepdims", true) ? result : graph.squeeze(result, axis);
}

template <Function function>
Results importCumulative(GraphBuilder &graph, Node &node) {
  int64_t axis = node.knownInt(1, "axis");
  return accumulate(graph, function, node.input(0), axis, node.getFlag("exclusive"),
                    node.getFlag("reverse"));
}

Results importLogCumSumExp(GraphBuilder &graph, Node &node) {
  return logCumSumExp(graph, node.input(0), node.getAxis(rankOf(node.input(0)), 0));
}

Results importTopK(GraphBuilder &graph, Node &node) {
  node.ignore({"sorted"}); // they always are
  Value x = node.input(0);
  int64_t axis = node.getAxis(rankOf(x), -1);
  bool isData = node.getOpset() >= 10 && !node.findExprs(node.input(1)) &&
                !node.getDataExtents().getExprs(node.input(1));
  Expr count = isData                 ? graph.size(node.input(1), graph.extent(x, axis), "top")
               : node.getOpset() < 10 ? node.getInt("k")
                                      : node.knownExpr(1, "K");
  Value positions = findTop(graph, x, axis, count, node.getFlag("largest", true));
  return {takeAlong(graph, x, positions, axis), positions};
}

constexpr StringRef constantAxes = "Constant: `axes`.";

// clang-format off
const Operator operators[] = {
    {"ArgMax",          since(1),  1,      importArgExtreme<Max>},
    {"ArgMin",          since(1),  1,      importArgExtreme<Min>},
    {"CumProd",         since(26), 2,      importCumulative<Mul>, "Constant: `axis`."},
    {"CumSum",          since(11), 2,      importCumulative<Add>, "Constant: `axis`."},
    {"LogCumSumExp",    since(29), 1,      importLogCumSumExp},
    {"ReduceL1",        since(1),  {1, 2}, importReduce<sumOfMagnitudes>, constantAxes},
    {"ReduceL2",        since(1),  {1, 2}, importReduce<length>, constantAxes},
    {"ReduceLogSum",    since(1),  {1, 2}, importReduce<logOfSum>, constantAxes},
    {"ReduceLogSumExp", since(1),  {1, 2}, importReduce<logOfSumOfExp>, constantAxes},
    {"ReduceMax",       since(1),  {1, 2}, importReduce<plain<Max>>, constantAxes},
    {"ReduceMean",      since(1),  {1, 2}, importReduce<mean>, constantAxes},
    {"ReduceMin",       since(1),  {1, 2}, importReduce<plain<Min>>, constantAxes},
    {"ReduceProd",      since(1),  {1, 2}, importReduce<plain<Mul>>, constantAxes},
    {"ReduceSum",       since(1),  {1, 2}, importReduce<plain<Add>>, constantAxes},
    {"ReduceSumSquare", since(1),  {1, 2}, importReduce<sumOfSquares>, constantAxes},
    {"TopK",            {1, 9},    1,      importTopK},
    {"TopK",            since(10), 2,      importTopK, "A NaN ranks as infinity. Unless `K` is known, the extent depends on data."},
};
// clang-format on

} // namespace

const Family reductionFamily{"Reductions", operators};

} // namespace tenon::onnx
