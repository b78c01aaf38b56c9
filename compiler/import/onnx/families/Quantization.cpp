// Quantizing, dequantizing, and products of quantized tensors, which accumulate in i32.
#include "compiler/import/decompose/Movement.h"
#include "compiler/import/decompose/Quantized.h"
#include "compiler/import/onnx/Operators.h"
#include "compiler/import/onnx/WindowAttributes.h"

namespace tenon::onnx {
namespace {

using enum Function;
using enum ElementType;

/// A scale or zero point of `x`, shaped to broadcast: a vector lies along `axis`. Null stays null.
Value place(GraphBuilder &graph, Value parameter, Value x, int64_t axis, int64_t blockSize = 0) {
  if (!parameter)
    return parameter;
  if (elementCountOf(parameter) == 1)
    return graph.reshape(parameter, {});
  if (blockSize == 0)
    return rankOf(parameter) == 1 ? alongAxis(graph, parameter, axis, rankOf(x)) : parameter;
  axis = graph.normalizeAxis(axis, rankOf(x));
  Expr length = graph.extent(x, axis);
  graph.unify(graph.extent(parameter, axis), ceilDiv(length, blockSize),
              "there are {0} scales for {1} blocks");
  return graph.sliceAxis(repeat(graph, parameter, axis, blockSize), axis, 0, length);
}

/// Input `index` of QuantizeLinear or DequantizeLinear.
Value getParameter(GraphBuilder &graph, Node &node, size_t index) {
  return place(graph, node.optionalInput(index), node.input(0), node.getInt("axis", 1),
               node.getInt("block_size", 0));
}

Results importQuantize(GraphBuilder &graph, Node &node) {
  node.ignore({"saturate"}); // for float8 only
  ElementType precision = node.getElementType("precision", elementTypeOf(node.input(1)));
  Value scale = getParameter(graph, node, 1), zeroPoint = getParameter(graph, node, 2);
  if (graph.hasFailed())
    return scale;
  precision = promote(precision, F16);
  Value x = graph.convert(node.input(0), precision);
  x = graph.cast(graph.div(x, graph.broadcast(graph.convert(scale, precision), shapeOf(x))),
                 precision);
  return quantize(graph, x, zeroPoint,
                  node.getElementType("output_dtype", zeroPoint ? elementTypeOf(zeroPoint) : U8));
}

Results importDequantize(GraphBuilder &graph, Node &node) {
  ElementType type = node.getElementType("output_dtype", elementTypeOf(node.input(1)));
  Value scale = getParameter(graph, node, 1), zeroPoint = getParameter(graph, node, 2);
  if (graph.hasFailed())
    return scale;
  return graph.convert(dequantize(graph, node.input(0), scale, zeroPoint), type);
}

Results importDynamicQuantize(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  auto getBound = [&](Function extreme) {
    return graph.map(extreme, {reduceAll(graph, extreme, x), 0});
  };
  Value low = getBound(Min), range = graph.sub(getBound(Max), low);
  Value scale = graph.div(range, 255); // if it is 0, the divisions below give NaN, and so 0
  Value zeroPoint = quantize(graph, graph.div(graph.map(Neg, {low}), scale), nullptr, U8);
  return {quantize(graph, graph.div(x, scale), zeroPoint, U8), scale, zeroPoint};
}

/// Input `index` without the zero point in input `zeroIndex`, which as a vector lies along `axis`.
Value getCentered(GraphBuilder &graph, Node &node, size_t index, size_t zeroIndex, int64_t axis) {
  Value x = node.input(index);
  return removeZeroPoint(graph, x, place(graph, node.optionalInput(zeroIndex), x, axis));
}

/// Applies the scales and the zero point of a QLinear operator. The first operand's scales lie
/// along `axis` of the sums, and the second's along the last.
Value requantize(GraphBuilder &graph, Node &node, Value sums, int64_t axis) {
  auto getScale = [&](size_t index, int64_t along) {
    return widen(graph, place(graph, node.input(index), sums, along));
  };
  Value factor = getScale(1, axis);
  factor = graph.mul(factor, getScale(4, -1));
  factor = graph.div(factor, getScale(6, axis));
  Value zeroPoint = place(graph, node.input(7), sums, axis);
  return quantize(graph, graph.mul(sums, factor), zeroPoint, elementTypeOf(zeroPoint));
}

Results importMatMulInteger(GraphBuilder &graph, Node &node) {
  Value a = getCentered(graph, node, 0, 2, -2);
  return graph.matmul(a, getCentered(graph, node, 1, 3, -1));
}

Results importQLinearMatMul(GraphBuilder &graph, Node &node) {
  Value a = getCentered(graph, node, 0, 2, -2);
  return requantize(graph, node, graph.matmul(a, getCentered(graph, node, 3, 5, -1)), -2);
}

Results importConvInteger(GraphBuilder &graph, Node &node) {
  Value x = getCentered(graph, node, 0, 2, 1);
  return toChannelsFirst(graph, convolveAsNode(graph, node, x, getCentered(graph, node, 1, 3, 0)));
}

Results importQLinearConv(GraphBuilder &graph, Node &node) {
  Value x = getCentered(graph, node, 0, 2, 1);
  Value sums = convolveAsNode(graph, node, x, getCentered(graph, node, 3, 5, 0));
  if (node.hasInput(8))
    sums = graph.add(sums, node.input(8, 1));
  return toChannelsFirst(graph, requantize(graph, node, sums, -1));
}

// clang-format off
const Operator operators[] = {
    {"ConvInteger",           since(10), {2, 4}, importConvInteger},
    {"DequantizeLinear",      since(10), {2, 3}, importDequantize},
    {"DynamicQuantizeLinear", since(11), 1,      importDynamicQuantize},
    {"MatMulInteger",         since(10), {2, 4}, importMatMulInteger},
    {"QLinearConv",           since(10), {8, 9}, importQLinearConv},
    {"QLinearMatMul",         since(10), 8,      importQLinearMatMul},
    {"QuantizeLinear",        since(10), {2, 3}, importQuantize},
};
// clang-format on

} // namespace

const Family quantizationFamily{"Quantization", operators};

} // namespace tenon::onnx
