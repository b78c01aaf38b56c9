// Pools over sliding windows and over whole planes.
#include "compiler/import/decompose/Statistics.h"
#include "compiler/import/onnx/Operators.h"
#include "compiler/import/onnx/WindowAttributes.h"

namespace tenon::onnx {
namespace {

using enum Function;

/// Each element's position in the flattened input, for a channels-last `x`.
Value numberElements(GraphBuilder &graph, Value x, bool isColumnMajor) {
  Shape shape(shapeOf(x));
  std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  SmallVector<int64_t> order = axisRange(0, rankOf(x));
  if (isColumnMajor) {
    std::reverse(shape.begin() + 2, shape.end());
    std::reverse(order.begin() + 2, order.end());
  }
  return toChannelsLast(
      graph, graph.transpose(graph.reshape(graph.iota(product(shape), 0), shape), order));
}

Results importMaxPool(GraphBuilder &graph, Node &node) {
  Value x = toChannelsLast(graph, node.input(0));
  bool isColumnMajor = node.getFlag("storage_order");
  std::optional<Window> window = readWindow(graph, node, x);
  if (!window)
    return x;
  Value maxima = poolWindows(graph, Max, x, *window);
  Results results = toChannelsFirst(graph, maxima);
  if (node.isOutputUsed(1))
    results.push_back(toChannelsFirst(
        graph, findMaxima(graph, x, maxima, numberElements(graph, x, isColumnMajor), *window)));
  return results;
}

Results importMaxUnpool(GraphBuilder &graph, Node &node) {
  Value x = node.input(0),
        indices =
            graph.conform(node.input(1), typeOf(x).withElementType(ElementType::I64), "input 1");
  std::optional<Window> window = readExplicitWindow(graph, node, rankOf(x) - 2, {});
  if (!window)
    return x;
  Shape shape(shapeOf(x));
  for (auto [axis, extent] : llvm::enumerate(llvm::drop_begin(shape, 2)))
    extent = (extent - 1) * window->strides[axis] + window->sizes[axis] - window->low[axis] -
             window->high[axis];
  if (node.hasInput(2))
    shape = node.knownExprs(2, "output_shape", std::ssize(shape));
  graph.require(shape, "the padding is larger than the result");
  Value zeros = graph.splat(elementTypeOf(x), product(shape), 0), updates = flatten(graph, x);
  return graph.reshape(graph.scatter(std::nullopt, zeros, updates, flatten(graph, indices), -1),
                       shape);
}

Results importAveragePool(GraphBuilder &graph, Node &node) {
  Value x = toChannelsLast(graph, node.input(0));
  std::optional<Window> window = readWindow(graph, node, x);
  if (!window)
    return x;
  return toChannelsFirst(graph, averagePool(graph, x, *window, node.getFlag("count_include_pad")));
}

Results importLpPool(GraphBuilder &graph, Node &node) {
  Value x = toChannelsLast(graph, node.input(0));
  std::optional<Window> window = readWindow(graph, node, x);
  if (!window)
    return x;
  auto sum = [&](Value powers) { return poolWindows(graph, Add, powers, *window); };
  return toChannelsFirst(graph, pNorm(graph, x, node.getInt("p", 2), sum));
}

Results importGlobalAveragePool(GraphBuilder &graph, Node &node) {
  return mean(graph, node.input(0), axisRange(2, rankOf(node.input(0))));
}

Results importGlobalMaxPool(GraphBuilder &graph, Node &node) {
  return graph.reduce(Max, node.input(0), axisRange(2, rankOf(node.input(0))));
}

Results importGlobalLpPool(GraphBuilder &graph, Node &node) {
  auto sum = [&](Value powers) { return graph.reduce(Add, powers, axisRange(2, rankOf(powers))); };
  return pNorm(graph, node.input(0), node.getInt("p", 2), sum);
}

// clang-format off
const Operator operators[] = {
    {"AveragePool",       since(1), 1,      importAveragePool},
    {"GlobalAveragePool", since(1), 1,      importGlobalAveragePool},
    {"GlobalLpPool",      since(2), 1,      importGlobalLpPool},
    {"GlobalMaxPool",     since(1), 1,      importGlobalMaxPool},
    {"LpPool",            since(2), 1,      importLpPool},
    {"MaxPool",           since(1), 1,      importMaxPool,
     "With `Indices`, at most 1,024 elements in a window."},
    {"MaxUnpool",         since(9), {2, 3}, importMaxUnpool,
     "Known: `output_shape`."},
};
// clang-format on

} // namespace

const Family poolingFamily{"Pooling", operators};

} // namespace tenon::onnx
