// What ONNX Runtime's quantizers write beyond the standard: products sum in i32, as ONNX's do.
#include "compiler/import/decompose/Activations.h"
#include "compiler/import/decompose/Statistics.h"
#include "compiler/import/onnx/WindowAttributes.h"
#include "compiler/import/onnx/microsoft/Families.h"

namespace tenon::onnx::microsoft {
namespace {

using enum Function;

/// A scale or zero point of `x`, or null, shaped to broadcast: a vector lies along `axis`.
Value place(GraphBuilder &graph, Value parameter, Value x, int64_t axis) {
  if (parameter && elementCountOf(parameter) == 1)
    return graph.reshape(parameter, {});
  return parameter && rankOf(parameter) == 1 ? alongAxis(graph, parameter, axis, rankOf(x))
                                             : parameter;
}

/// What input `first` stands for, by the scale and zero point that follow it.
Value getReal(GraphBuilder &graph, Node &node, size_t first) {
  auto [codes, scale, zeroPoint] = getQuantized(graph, node, first, first + 1, first + 2);
  return dequantize(graph, codes, scale, zeroPoint);
}

/// `scaled` has been divided by the scale. The type is that of the zero point, or else of input 0.
Value addZeroPoint(GraphBuilder &graph, Node &node, Value scaled, size_t index) {
  Value zeroPoint = node.hasInput(index) ? node.scalarInput(index) : Value();
  return quantize(graph, scaled, zeroPoint, elementTypeOf(zeroPoint ? zeroPoint : node.input(0)));
}

/// Quantizes by the scale in input `index` and the zero point that follows it.
Value toCodes(GraphBuilder &graph, Node &node, Value real, size_t index) {
  return addZeroPoint(graph, node, graph.div(real, node.scalarInput(index)), index + 1);
}

Results importQuantize(GraphBuilder &graph, Node &node) {
  return importAs(graph, node, "QuantizeLinear");
}

Results importDequantize(GraphBuilder &graph, Node &node) {
  return importAs(graph, node, "DequantizeLinear");
}

//===--- Products ---===//

Results importDynamicMatMul(GraphBuilder &graph, Node &node) {
  QuantizedTensor a = quantizeDynamically(graph, node.input(0));
  return addInput(graph, node, multiplyQuantized(graph, a, getQuantized(graph, node, 1, 2, 3)), 4);
}

Results importMatMulToFloat(GraphBuilder &graph, Node &node) {
  QuantizedTensor a = getQuantized(graph, node, 0, 2, 4);
  Value y =
      addInput(graph, node, multiplyQuantized(graph, a, getQuantized(graph, node, 1, 3, 5)), 6);
  return graph.convert(y, elementTypeOf(node.input(2)));
}

Results importMatMul16(GraphBuilder &graph, Node &node) {
  Value a = removeZeroPoint(graph, node.input(0), nullptr);
  Value sums = graph.matmul(a, removeZeroPoint(graph, node.input(1), nullptr));
  bool isAnySigned =
      isSigned(elementTypeOf(node.input(0))) || isSigned(elementTypeOf(node.input(1)));
  return isAnySigned ? sums : graph.convert(sums, ElementType::U32);
}

/// The bias, input 6, is in the units of the sums. Without an output scale the result is real.
Results importGemm(GraphBuilder &graph, Node &node) {
  auto getCentered = [&](size_t index, StringRef flag) {
    Value x = node.input(index, 2);
    if (node.getFlag(flag))
      x = graph.transpose(x, {1, 0});
    return removeZeroPoint(graph, x, place(graph, node.optionalInput(index + 2), x, -1));
  };
  Value a = getCentered(0, "transA");
  Value sums = addInput(graph, node, graph.matmul(a, getCentered(3, "transB")), 6);
  Value factor = graph.mul(node.scalarInput(1), node.getFloat("alpha", 1));
  factor = graph.mul(factor, place(graph, node.input(4), sums, -1));
  if (!node.hasInput(7))
    return graph.mul(sums, factor);
  return addZeroPoint(graph, node, graph.mul(sums, graph.div(factor, node.scalarInput(7))), 8);
}

/// Where a node has its channels. `restore` takes a result that has them last.
struct Layout {
  Layout(GraphBuilder &graph, Node &node)
      : graph(graph), isChannelsLast(node.getFlag("channels_last")) {}

  Value toLast(Value x) const { return isChannelsLast ? x : toChannelsLast(graph, x); }
  Value restore(Value y) const { return isChannelsLast ? y : toChannelsFirst(graph, y); }

  GraphBuilder &graph;
  bool isChannelsLast;
};

Results importConv(GraphBuilder &graph, Node &node) {
  Layout layout(graph, node);
  QuantizedTensor x = getQuantized(graph, node, 0, 1, 2), w = getQuantized(graph, node, 3, 4, 5, 0);
  Value centered = removeZeroPoint(graph, x.codes, x.zeroPoint);
  if (layout.isChannelsLast)
    centered = toChannelsFirst(graph, centered);
  Value sums = convolveAsNode(graph, node, centered, removeZeroPoint(graph, w.codes, w.zeroPoint));
  sums = addInput(graph, node, sums, 8);
  Value factor = graph.mul(x.scale, place(graph, node.input(4), sums, -1));
  factor = graph.div(factor, node.scalarInput(6));
  return layout.restore(addZeroPoint(graph, node, graph.mul(sums, factor), 7));
}

//===--- Pools ---===//

Results importAveragePool(GraphBuilder &graph, Node &node) {
  Layout layout(graph, node);
  Value x = layout.toLast(getReal(graph, node, 0));
  std::optional<Window> window = readWindow(graph, node, x);
  if (!window)
    return x;
  Value means = averagePool(graph, x, *window, node.getFlag("count_include_pad"));
  return layout.restore(toCodes(graph, node, means, 3));
}

Results importGlobalAveragePool(GraphBuilder &graph, Node &node) {
  Layout layout(graph, node);
  auto [codes, scale, zeroPoint] = getQuantized(graph, node, 0, 1, 2);
  Value x = layout.toLast(removeZeroPoint(graph, codes, zeroPoint));
  if (graph.hasFailed())
    return x;
  Value count = graph.convert(graph.dim(product(spatialShapeOf(x))), ElementType::F32);
  Value factor = graph.div(scale, graph.mul(node.scalarInput(3), count));
  Value sums = graph.reduce(Add, x, axisRange(1, rankOf(x) - 1));
  return layout.restore(addZeroPoint(graph, node, graph.mul(sums, factor), 4));
}

Results importMaxPool(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  std::optional<Window> window = readWindow(graph, node, x);
  return window ? poolWindows(graph, Max, x, *window) : x;
}

//===--- Elementwise ---===//

template <Function function>
Results importBinary(GraphBuilder &graph, Node &node) {
  Value a = getReal(graph, node, 0);
  return toCodes(graph, node, graph.map(function, {a, getReal(graph, node, 3)}), 6);
}

Results importSigmoid(GraphBuilder &graph, Node &node) {
  return toCodes(graph, node, graph.map(Sigmoid, {getReal(graph, node, 0)}), 3);
}

Results importLeakyRelu(GraphBuilder &graph, Node &node) {
  Value x = getReal(graph, node, 0);
  return toCodes(graph, node, leakyRelu(graph, x, node.getFloat("alpha", 0.01F)), 3);
}

Results importSoftmax(GraphBuilder &graph, Node &node) {
  Value x = getReal(graph, node, 0);
  int64_t axis = node.getAxis(rankOf(x), -1);
  // Before opset 13 all the axes from `axis` on are one.
  Value rows = node.getInt("opset") < 13 ? mergeAxes(graph, x, axis, rankOf(x) - axis) : x;
  Value weights = graph.reshape(graph.softmax(rows, axis), shapeOf(x));
  // ONNX Runtime multiplies by a whole number.
  Value steps = graph.map(Floor, {graph.div(1, node.scalarInput(3))});
  return addZeroPoint(graph, node, graph.mul(weights, steps), 4);
}

Results importWhere(GraphBuilder &graph, Node &node) {
  Value x = getReal(graph, node, 1), y = getReal(graph, node, 4);
  return toCodes(graph, node, graph.select(node.input(0), x, y), 7);
}

Results importConcat(GraphBuilder &graph, Node &node) {
  if (node.getInputCount() % 3 != 2)
    return graph.fail("each tensor needs a scale and a zero point");
  SmallVector<Value> parts;
  for (size_t first = 2; first < node.getInputCount(); first += 3)
    parts.push_back(getReal(graph, node, first));
  return toCodes(graph, node, graph.concat(parts, node.getAxis(rankOf(parts[0]))), 0);
}

// clang-format off
const Operator operators[] = {
    {"DequantizeLinear",         1, {2, 3},     importDequantize},
    {"DynamicQuantizeMatMul",    1, {3, 5},     importDynamicMatMul},
    {"MatMulInteger16",          1, 2,          importMatMul16},
    {"MatMulIntegerToFloat",     1, {4, 7},     importMatMulToFloat},
    {"NhwcMaxPool",              1, 1,          importMaxPool},
    {"QGemm",                    1, {6, 9},     importGemm},
    {"QLinearAdd",               1, {7, 8},     importBinary<Add>},
    {"QLinearAveragePool",       1, {4, 5},     importAveragePool},
    {"QLinearConcat",            1, atLeast(5), importConcat},
    {"QLinearConv",              1, {8, 9},     importConv},
    {"QLinearGlobalAveragePool", 1, 5,          importGlobalAveragePool},
    {"QLinearLeakyRelu",         1, {4, 5},     importLeakyRelu},
    {"QLinearMul",               1, {7, 8},     importBinary<Mul>},
    {"QLinearSigmoid",           1, {4, 5},     importSigmoid},
    {"QLinearSoftmax",           1, 5,          importSoftmax},
    {"QLinearWhere",             1, 9,          importWhere},
    {"QuantizeLinear",           1, {2, 3},     importQuantize},
};
// clang-format on

} // namespace

QuantizedTensor getQuantized(GraphBuilder &graph, Node &node, size_t codes, size_t scale,
                             size_t zeroPoint, int64_t axis) {
  Value x = node.input(codes);
  return {x, place(graph, node.input(scale), x, axis),
          place(graph, node.optionalInput(zeroPoint), x, axis)};
}

const Family quantizedFamily{"Quantization", operators};

} // namespace tenon::onnx::microsoft
