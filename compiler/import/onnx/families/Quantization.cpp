// Quantizing, dequantizing, and products of quantized tensors, which accumulate in i32.
#include "compiler/import/decompose/Movement.h"
#include "compiler/import/decompose/Quantized.h"
#include "compiler/import/onnx/Operators.h"
#include "compiler/import/onnx/SmallTypes.h"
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
  bool saturates = node.getFlag("saturate", true);
  ElementType precision = node.getElementType("precision", elementTypeOf(node.input(1)));
  Value scale = getParameter(graph, node, 1), zeroPoint = getParameter(graph, node, 2);
  if (graph.hasFailed())
    return scale;
  precision = promote(precision, F16);
  Value x = graph.convert(node.input(0), precision);
  x = graph.cast(graph.div(x, graph.broadcast(graph.convert(scale, precision), shapeOf(x))),
                 precision);
  int64_t dataType = node.getInt("output_dtype", 0);
  if (const SmallType *small = dataType ? findSmallType(dataType) : node.getItem(2).small)
    return {quantizeToSmall(graph, x, zeroPoint, *small, saturates)};
  return quantize(graph, x, zeroPoint,
                  node.getElementType("output_dtype", zeroPoint ? elementTypeOf(zeroPoint) : U8));
}

/// Input `index` without a zero point, which may be null: in i32, or in f32 for a small float.
Value center(GraphBuilder &graph, Node &node, size_t index, Value zeroPoint) {
  Value x = node.input(index);
  if (!node.getItem(index).small || isInteger(elementTypeOf(x)))
    return removeZeroPoint(graph, x, zeroPoint);
  return zeroPoint ? graph.sub(x, graph.broadcast(zeroPoint, shapeOf(x))) : x;
}

Results importDequantize(GraphBuilder &graph, Node &node) {
  ElementType type = node.getElementType("output_dtype", elementTypeOf(node.input(1)));
  Value scale = getParameter(graph, node, 1), zeroPoint = getParameter(graph, node, 2);
  if (graph.hasFailed())
    return scale;
  Value x = center(graph, node, 0, zeroPoint);
  return graph.convert(graph.mul(x, graph.broadcast(widen(graph, scale), shapeOf(x))), type);
}

Results importDynamicQuantize(GraphBuilder &graph, Node &node) {
  auto [codes, scale, zeroPoint] = quantizeDynamically(graph, node.input(0));
  return {codes, scale, zeroPoint};
}

/// Input `index` without the zero point in input `zeroIndex`, which as a vector lies along `axis`.
Value getCentered(GraphBuilder &graph, Node &node, size_t index, size_t zeroIndex, int64_t axis) {
  return center(graph, node, index,
                place(graph, node.optionalInput(zeroIndex), node.input(index), axis));
}

/// Applies the scales and the zero point of a QLinear operator. The first operand's scales lie
/// along `axis` of the sums, and the second's along the last.
Item requantize(GraphBuilder &graph, Node &node, Value sums, int64_t axis) {
  auto getScale = [&](size_t index, int64_t along) {
    return widen(graph, place(graph, node.input(index), sums, along));
  };
  Value factor = getScale(1, axis);
  factor = graph.mul(factor, getScale(4, -1));
  factor = graph.div(factor, getScale(6, axis));
  Value zeroPoint = place(graph, node.input(7), sums, axis);
  if (const SmallType *small = node.getItem(7).small)
    return quantizeToSmall(graph, graph.mul(sums, factor), zeroPoint, *small, /*saturates=*/true);
  return quantize(graph, graph.mul(sums, factor), zeroPoint, elementTypeOf(zeroPoint));
}

Results importMatMulInteger(GraphBuilder &graph, Node &node) {
  Value a = getCentered(graph, node, 0, 2, -2);
  return graph.matmul(a, getCentered(graph, node, 1, 3, -1));
}

Results importQLinearMatMul(GraphBuilder &graph, Node &node) {
  Value a = getCentered(graph, node, 0, 2, -2);
  return {requantize(graph, node, graph.matmul(a, getCentered(graph, node, 3, 5, -1)), -2)};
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
  return toChannelsFirst(graph, requantize(graph, node, sums, -1).tensor);
}

/// How Pack and Unpack put codes into words: groups of digits make numbers, and those a stream of
/// bits.
struct Packing {
  Packing(GraphBuilder &graph, Node &node) {
    int64_t bits = node.getInt("bits", 0);
    radix = bits > 0 && bits <= 8 ? 1 << bits : node.getInt("radix", 0);
    digits = bits ? 1 : node.getInt("group_size", 0);
    int64_t limit = 1;
    bool isValid = radix >= 2 && radix <= 256 && digits >= 1;
    for (int64_t digit = 0; isValid && digit < digits; ++digit) {
      powers.push_back(limit);
      isValid = !llvm::MulOverflow(limit, radix, limit);
    }
    width = isValid ? llvm::Log2_64_Ceil(limit) : 1;
    if (!isValid)
      graph.fail("it needs `bits` from 1 to 8, or a `radix` from 2 to 256 whose power `group_size` "
                 "is below 2^63");
  }

  Value getPowers(GraphBuilder &graph) const { return graph.dims(toShape(powers), digits); }

  int64_t radix, digits, width;
  SmallVector<int64_t> powers;
};

/// The last axis as `count` runs of `length`, cut short or filled up with zeros.
Value regroup(GraphBuilder &graph, Value x, const Expr &count, int64_t length) {
  x = padAxis(graph, x, -1, 0, count * length - graph.extent(x, -1));
  return reshapeAxes(graph, x, rankOf(x) - 1, 1, {count, length});
}

/// The low `from` bits of each element of the last axis, in a row, as `count` numbers of `to` bits.
Value moveBits(GraphBuilder &graph, Value x, int64_t from, const Expr &count, int64_t to) {
  Value bits =
      graph.map(And, {graph.map(Shr, {graph.unsqueeze(x, -1), graph.iota(Expr(from), 0)}), 1});
  bits = regroup(graph, mergeAxes(graph, bits, rankOf(bits) - 2, 2), count, to);
  return graph.squeeze(graph.reduce(Add, graph.map(Shl, {bits, graph.iota(Expr(to), 0)}), -1), -1);
}

Results importPack(GraphBuilder &graph, Node &node) {
  Packing packing(graph, node);
  int64_t axis = node.getAxis(rankOf(node.input(0)), -1);
  ElementType type = node.getElementType("output_type", U8);
  if (graph.hasFailed())
    return node.input(0);
  Value codes = graph.moveAxis(graph.convert(node.input(0), I64), axis, -1);
  Expr groups = ceilDiv(graph.extent(codes, -1), packing.digits);
  codes = graph.mul(regroup(graph, codes, groups, packing.digits), packing.getPowers(graph));
  int64_t wordBits = 8 * getByteSize(type);
  Value words = moveBits(graph, graph.squeeze(graph.reduce(Add, codes, -1), -1), packing.width,
                         ceilDiv(groups * packing.width, wordBits), wordBits);
  return graph.moveAxis(graph.convert(words, type), -1, axis);
}

Results importUnpack(GraphBuilder &graph, Node &node) {
  Packing packing(graph, node);
  Value words = node.input(0);
  int64_t axis = node.getAxis(rankOf(words), -1), wordBits = 8 * getByteSize(elementTypeOf(words));
  Expr count = node.knownExpr(1, "count");
  graph.require(count, "the count {0} is negative", count);
  if (graph.hasFailed())
    return words;
  Expr groups = ceilDiv(count, packing.digits);
  graph.unify(graph.extent(words, axis), ceilDiv(groups * packing.width, wordBits),
              "there are {0} words, but the codes take {1}");
  Value numbers = moveBits(graph, graph.moveAxis(graph.convert(words, I64), axis, -1), wordBits,
                           groups, packing.width);
  Value codes = graph.map(Rem, {graph.div(graph.unsqueeze(numbers, -1), packing.getPowers(graph)),
                                double(packing.radix)});
  codes = graph.sliceAxis(mergeAxes(graph, codes, rankOf(codes) - 2, 2), -1, 0, count);
  return graph.moveAxis(graph.convert(codes, U8), -1, axis);
}

// clang-format off
const Operator operators[] = {
    {"ConvInteger",           since(10), {2, 4}, importConvInteger},
    {"DequantizeLinear",      since(10), {2, 3}, importDequantize},
    {"DynamicQuantizeLinear", since(11), 1,      importDynamicQuantize},
    {"MatMulInteger",         since(10), {2, 4}, importMatMulInteger},
    {"Pack",                  since(29), 1,      importPack},
    {"QLinearConv",           since(10), {8, 9}, importQLinearConv},
    {"QLinearMatMul",         since(10), 8,      importQLinearMatMul},
    {"QuantizeLinear",        since(10), {2, 3}, importQuantize},
    {"Unpack",                since(29), 2,      importUnpack, "Known: `count`."},
};
// clang-format on

} // namespace

const Family quantizationFamily{"Quantization", operators};

} // namespace tenon::onnx
