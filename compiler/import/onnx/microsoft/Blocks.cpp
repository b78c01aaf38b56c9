// Weights of a few bits with a scale for each block. They are spelled as a byte for each code, and
// plain arithmetic, which a CPU's contractions pack again.
#include "compiler/dialect/Constants.h"
#include "compiler/import/decompose/Movement.h"
#include "compiler/import/onnx/microsoft/Families.h"
#include "compiler/reference/KnownValues.h"

namespace tenon::onnx::microsoft {
namespace {

using enum Function;
using enum ElementType;

/// The codes in the bytes of the last axis, each as a u8. Usually the first has the lowest bits.
Value unpack(GraphBuilder &graph, Value bytes, int64_t bits, bool startsHigh = false) {
  if (elementTypeOf(bytes) != U8 || rankOf(bytes) == 0)
    return graph.fail("packed codes must be an array of u8, not {0}", typeOf(bytes).str());
  if (bits == 8)
    return bytes;
  SmallVector<uint8_t> shifts;
  for (int64_t shift = 0; shift < 8; shift += bits)
    shifts.push_back(startsHigh ? 8 - bits - shift : shift);
  auto mask = uint8_t((1 << bits) - 1);
  Shape shape(shapeOf(bytes));
  shape.back() *= std::ssize(shifts);
  std::optional<HostTensor> packed =
      getViewedConstant(bytes) ? KnownValues().getConstant(bytes) : std::nullopt;
  if (!packed) {
    Value amounts = graph.constant(HostTensor::from<uint8_t>(U8, std::ssize(shifts), shifts));
    Value shifted = graph.map(Shr, {graph.unsqueeze(bytes, -1), amounts});
    return graph.reshape(graph.map(And, {shifted, mask}), shape);
  }
  HostTensor codes(U8, *getStaticShape(shape));
  for (auto *code = codes.getMutableData<uint8_t>(); char byte : packed->getBytes())
    for (uint8_t shift : shifts)
      *code++ = uint8_t(byte) >> shift & mask;
  return graph.constant(codes);
}

int64_t getBits(GraphBuilder &graph, Node &node) {
  int64_t bits = node.getInt("bits", 4);
  if (llvm::is_contained({2, 4, 8}, bits))
    return bits;
  graph.fail("its codes have {0} bits, but must have 2, 4 or 8", bits);
  return 4;
}

int64_t getCount(GraphBuilder &graph, Node &node, StringRef name, int64_t least,
                 std::optional<int64_t> fallback = std::nullopt) {
  int64_t count = node.getInt(name, fallback);
  if (count >= least && count < int64_t(1) << 28)
    return count;
  graph.fail("the attribute \"{0}\" is {1}, but must be from {2} to 2^28 - 1", name, count, least);
  return least;
}

/// (codes - zeroPoints) * scales in f32, of zero points that may be floats.
Value toReal(GraphBuilder &graph, Value codes, Value scales, Value zeroPoints) {
  if (!zeroPoints || isInteger(elementTypeOf(zeroPoints)))
    return dequantize(graph, codes, scales, zeroPoints);
  return graph.mul(graph.sub(graph.convert(codes, F32), widen(graph, zeroPoints)),
                   widen(graph, scales));
}

Value multiply(GraphBuilder &graph, Value x, Value weights) {
  return graph.matmul(widen(graph, x), graph.transpose(weights, {1, 0}));
}

/// The weights of MatMulNBits, [N, K].
Value readWeights(GraphBuilder &graph, Node &node, int64_t columns, int64_t depth, int64_t block) {
  int64_t bits = getBits(graph, node), blocks = llvm::divideCeilSigned(depth, block);
  if (graph.hasFailed() || elementCountOf(node.input(1)) == 0)
    return graph.splat(F32, {columns, depth}, 0);
  Value codes = graph.reshape(unpack(graph, node.input(1), bits), {columns, blocks, block});
  Value scales = graph.reshape(node.input(2), {columns, blocks}),
        zeroPoints = node.optionalInput(3);
  if (zeroPoints && !isFloat(elementTypeOf(zeroPoints))) {
    Expr stored = ceilDiv(blocks, 8 / bits) * (8 / bits);
    zeroPoints = graph.reshape(unpack(graph, zeroPoints, bits), {columns, stored});
    zeroPoints = graph.sliceAxis(zeroPoints, 1, 0, blocks);
  }
  // With `g_idx`, each step of depth names its block.
  Value groups = node.hasInput(4) ? graph.sliceAxis(node.input(4, 1), 0, 0,
                                                    min(depth, graph.extent(node.input(4), 0)))
                                  : Value();
  auto spread = [&](Value parameter) {
    parameter = graph.reshape(parameter, {columns, blocks});
    return groups ? graph.take(parameter, groups, 1) : graph.unsqueeze(parameter, -1);
  };
  zeroPoints = zeroPoints ? spread(zeroPoints) : graph.scalar(U8, 1 << (bits - 1));
  if (groups)
    return toReal(graph, joinBlocks(graph, codes, depth), spread(scales), zeroPoints);
  return joinBlocks(graph, toReal(graph, codes, spread(scales), zeroPoints), depth);
}

Results importMatMulNBits(GraphBuilder &graph, Node &node) {
  refuseGpuAttributes(graph, node, {"weight_prepacked"});
  int64_t columns = getCount(graph, node, "N", 0), depth = getCount(graph, node, "K", 0);
  int64_t block = getCount(graph, node, "block_size", 4);
  Value x = node.input(0), weights = readWeights(graph, node, columns, depth, block);
  if (!isFloat(elementTypeOf(x)) || elementTypeOf(x) == F64)
    return graph.fail("input 0 is {0} but must be f32, f16 or bf16", typeOf(x).str());
  graph.unify(graph.extent(x, -1), depth, "input 0 has rows of {0}, but K is {1}");
  constexpr int64_t allowsBytes = 4;
  if (node.getInt("accuracy_level", 0) == allowsBytes && node.mayRoundActivations() &&
      !node.hasInput(4) && elementCountOf(node.input(1)) != 0 && !graph.hasFailed()) {
    Shape shape(shapeOf(x));
    shape.back() = depth;
    x = roundByBlocks(graph, graph.refine(x, shape), block);
  }
  return graph.convert(addInput(graph, node, multiply(graph, x, weights), 5),
                       elementTypeOf(node.input(0)));
}

Results importMatMulBnb4(GraphBuilder &graph, Node &node) {
  // FP4's magnitudes are twelfths of the largest, and NF4's are quantiles of a normal distribution.
  constexpr float fp4[] = {0, 0.0625F, 8, 12, 4, 6, 2, 3};
  constexpr float nf4[] = {-1.0F,          -0.6961928010F, -0.5250730515F, -0.3949174881F,
                           -0.2844413817F, -0.1847734302F, -0.0910500363F, 0.0F,
                           0.0795802996F,  0.1609302014F,  0.2461123019F,  0.3379152417F,
                           0.4407098293F,  0.5626170039F,  0.7229568362F,  1.0F};
  node.ignore({"training_mode"});
  int64_t columns = getCount(graph, node, "N", 0), depth = getCount(graph, node, "K", 0);
  int64_t block = getCount(graph, node, "block_size", 1), kind = node.getInt("quant_type");
  if (kind != 0 && kind != 1)
    return graph.fail("its quant_type is {0}, but must be 0 for FP4 or 1 for NF4", kind);
  HostTensor table(F32, 16);
  for (int64_t code : llvm::seq(16))
    table.set(code, kind == 1 ? nf4[code] : fp4[code % 8] / (code < 8 ? 12 : -12));

  Expr count = columns * depth;
  Value codes = unpack(graph, node.input(1, 1), 4, /*startsHigh=*/true), scales = node.input(2, 1);
  graph.unify(graph.extent(codes, 0), ceilDiv(count, 2) * 2, "input 1 has {0} codes but needs {1}");
  graph.unify(graph.extent(scales, 0), ceilDiv(count, block),
              "there are {0} scales for {1} blocks");
  if (graph.hasFailed())
    return codes;
  auto toMatrix = [&](Value all) {
    return graph.reshape(graph.sliceAxis(all, 0, 0, count), {columns, depth});
  };
  Value weights = graph.mul(graph.take(graph.constant(table), toMatrix(codes), 0),
                            toMatrix(repeat(graph, widen(graph, scales), 0, block)));
  if (!node.getFlag("transB", true))
    weights = graph.transpose(weights, {1, 0});
  return graph.convert(multiply(graph, node.input(0), weights), elementTypeOf(node.input(0)));
}

Results importGather(GraphBuilder &graph, Node &node) {
  Value codes = node.input(0), scales = node.input(2), zeroPoints = node.optionalInput(3);
  int64_t rank = rankOf(codes), axis = graph.normalizeAxis(node.getInt("gather_axis", 0), rank);
  int64_t blockAxis = graph.normalizeAxis(node.getInt("quantize_axis", 1), rank);
  int64_t block = getCount(graph, node, "block_size", 0, 128);
  if (rankOf(scales) != rank || (zeroPoints && rankOf(zeroPoints) != rank))
    return graph.fail("its scales and zero points must have the rank of its data, {0}", rank);
  if (node.getItem(0).small) {
    node.ignore({"bits"});
  } else if (int64_t bits = getBits(graph, node); !graph.hasFailed()) {
    codes = unpack(graph, codes, bits);
    zeroPoints = zeroPoints ? unpack(graph, zeroPoints, bits) : graph.scalar(U8, 1 << (bits - 1));
    if (rankOf(zeroPoints) > 0)
      zeroPoints = graph.sliceAxis(zeroPoints, -1, 0,
                                   min(graph.extent(scales, -1), graph.extent(zeroPoints, -1)));
  }
  if (graph.hasFailed())
    return codes;
  Expr length = graph.extent(codes, blockAxis), each = block ? block : length;
  auto spread = [&](Value parameter) {
    if (!parameter || rankOf(parameter) == 0)
      return parameter;
    graph.unify(graph.extent(parameter, blockAxis), block ? ceilDiv(length, block) : 1,
                "there are {0} scales or zero points for {1} blocks");
    return graph.hasFailed()
               ? parameter
               : graph.sliceAxis(repeat(graph, parameter, blockAxis, each), blockAxis, 0, length);
  };
  ElementType type = elementTypeOf(scales);
  scales = graph.broadcast(spread(widen(graph, scales)), shapeOf(codes));
  Value table = isFloat(elementTypeOf(codes))
                    ? graph.mul(codes, scales)
                    : dequantize(graph, codes, scales, spread(zeroPoints));

  // An index out of range gives zeros.
  Value indices = graph.convert(node.input(1), I64), count = graph.dim(graph.extent(codes, axis));
  Value isInside = graph.map(
      And, {graph.map(Lt, {indices, count}), graph.map(Ge, {indices, graph.map(Neg, {count})})});
  Value rows = graph.take(table, graph.select(isInside, indices, 0), axis);
  isInside =
      graph.unsqueeze(isInside, axisRange(rankOf(indices), rankOf(indices) + rank - 1 - axis));
  return graph.convert(graph.select(isInside, rows, 0), type);
}

// clang-format off
const Operator operators[] = {
    {"GatherBlockQuantized", 1, {3, 4}, importGather},
    {"MatMulBnb4",           1, 3,      importMatMulBnb4},
    {"MatMulNBits",          1, {3, 6}, importMatMulNBits, "With `g_idx`, the weights are dequantized."},
};
// clang-format on

} // namespace

const Family blockFamily{"Weights in blocks", operators};

} // namespace tenon::onnx::microsoft
