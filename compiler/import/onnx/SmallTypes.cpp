// Rounds to the small types, and converts their codes, by arithmetic on the bits of an f32.
#include "compiler/import/onnx/SmallTypes.h"

#include "compiler/import/decompose/Activations.h"
#include "compiler/import/decompose/Quantized.h"

#include <cmath>

namespace tenon::onnx {
namespace {

using enum Function;
using enum ElementType;
using enum SmallType::Kind;

constexpr int64_t firstDataType = 17;
// clang-format off
/// In the order of ONNX's numbers.
constexpr SmallType smallTypes[] = {
    {"float8e4m3fn",   NanAtTop,   8, 3, 7},
    {"float8e4m3fnuz", NanForZero, 8, 3, 8},
    {"float8e5m2",     Ieee,       8, 2, 15},
    {"float8e5m2fnuz", NanForZero, 8, 2, 16},
    {"uint4",          Unsigned,   4},
    {"int4",           Signed,     4},
    {"float4e2m1",     Finite,     4, 1, 1},
    {"float8e8m0",     PowerOfTwo, 8, 0, 127},
    {"uint2",          Unsigned,   2},
    {"int2",           Signed,     2},
    {"float6e2m3",     Finite,     6, 3, 1},
    {"float6e3m2",     Finite,     6, 2, 3},
};
// clang-format on

// Of an f32.
constexpr int wideMantissaBits = 23, wideBias = 127;
constexpr int32_t exponentMask = 0x7f800000, exponentUnit = 1 << wideMantissaBits;

/// The numbers and codes at which a float with a sign changes its rules.
struct Landmarks {
  explicit Landmarks(const SmallType &type)
      : signBit(1 << (type.bits - 1)), firstNormalCode(1 << type.mantissaBits),
        largestCode(signBit - 1 - (type.kind == Ieee ? firstNormalCode : type.kind == NanAtTop)),
        nanCode(type.kind == NanForZero
                    ? signBit
                    : largestCode + 1 + (type.kind == Ieee ? firstNormalCode / 2 : 0)),
        shift(wideMantissaBits - type.mantissaBits),
        rebias((wideBias - type.bias) * firstNormalCode), leastNormal(std::ldexp(1, 1 - type.bias)),
        least(leastNormal / firstNormalCode),
        largest(llvm::bit_cast<float>((largestCode + rebias) << shift)) {}

  int32_t signBit, firstNormalCode, largestCode, nanCode;
  /// A normal number's bits in f32 are (code + rebias) << shift.
  int32_t shift, rebias;
  double leastNormal, least, largest;
};

Item withType(Value numbers, const SmallType *type) {
  Item item(numbers);
  item.small = type;
  return item;
}

Value clampToRange(GraphBuilder &graph, Value integers, const SmallType &type) {
  int lowest = type.kind == Signed ? -(1 << (type.bits - 1)) : 0;
  return clamp(graph, integers, lowest, lowest + (1 << type.bits) - 1);
}

Value isNegative(GraphBuilder &graph, Value x) { return graph.map(Lt, {graph.bitCast(x, I32), 0}); }

/// The least power, 2^-127, is half of the least normal f32.
Value decodePower(GraphBuilder &graph, Value codes) {
  Value bits = graph.map(Max, {graph.map(Shl, {codes, wideMantissaBits}), exponentUnit / 2.0});
  return graph.select(graph.map(Eq, {codes, UINT8_MAX}), NAN, graph.bitCast(bits, F32));
}

/// Works on the bits, since a machine may take an f32 as small as the least power for 0.
Value roundToPower(GraphBuilder &graph, Value x, SmallRounding rounding) {
  constexpr int32_t least = exponentUnit / 2, largest = exponentMask - exponentUnit;
  Value bits = graph.bitCast(x, I32), inRange = clamp(graph, bits, least, largest);
  Value nudged = inRange;
  if (rounding.mode != SmallRounding::Down) {
    // Among the subnormal numbers, the next power is only half as many steps away.
    bool isUp = rounding.mode == SmallRounding::Up;
    Value nudge = graph.select(graph.map(Lt, {inRange, exponentUnit}),
                               graph.scalar(I32, isUp ? least - 1 : least / 2),
                               isUp ? exponentUnit - 1 : least);
    nudged = graph.add(inRange, nudge);
  }
  Value isLost = rounding.saturates ? graph.map(IsNan, {x}) : graph.map(Ne, {bits, inRange});
  return decodePower(graph,
                     graph.select(isLost, UINT8_MAX, graph.map(Shr, {nudged, wideMantissaBits})));
}

Value decodeFloat(GraphBuilder &graph, Value codes, const SmallType &type) {
  Landmarks marks(type);
  Value rest = graph.map(And, {codes, marks.signBit - 1.0});
  Value normal = graph.bitCast(graph.map(Shl, {graph.add(rest, marks.rebias), marks.shift}), F32);
  Value magnitude = graph.select(graph.map(Lt, {rest, marks.firstNormalCode}),
                                 graph.mul(graph.convert(rest, F32), marks.least), normal);
  if (type.kind != Finite)
    magnitude = graph.select(type.kind == NanForZero ? graph.map(Eq, {codes, marks.nanCode})
                                                     : graph.map(Gt, {rest, marks.largestCode}),
                             NAN, magnitude);
  if (type.kind == Ieee)
    magnitude = graph.select(graph.map(Eq, {rest, marks.largestCode + 1}), INFINITY, magnitude);
  Value sign = graph.map(Shl, {graph.map(And, {codes, marks.signBit}), 32 - type.bits});
  return graph.bitCast(graph.map(Or, {graph.bitCast(magnitude, I32), sign}), F32);
}

Value encodeFloat(GraphBuilder &graph, Value x, const SmallType &type) {
  Landmarks marks(type);
  Value magnitude = graph.map(Abs, {x});
  Value normal =
      graph.sub(graph.map(Shr, {graph.bitCast(magnitude, I32), marks.shift}), marks.rebias);
  Value codes = graph.select(graph.map(Lt, {magnitude, marks.leastNormal}),
                             graph.convert(graph.mul(magnitude, 1 / marks.least), I32),
                             graph.map(Min, {normal, marks.largestCode + (type.kind == Ieee)}));
  if (type.kind != Finite)
    codes = graph.select(graph.map(IsNan, {x}), marks.nanCode, codes);
  return graph.select(isNegative(graph, x), graph.map(Or, {codes, marks.signBit}), codes);
}

Value roundToFloat(GraphBuilder &graph, Value x, const SmallType &type, bool saturates) {
  Landmarks marks(type);
  saturates |= type.kind == Finite;
  Value magnitude = graph.map(Min, {graph.map(Abs, {x}), marks.largest * (saturates ? 1 : 2)});
  // The gap between neighbours is a power of two, so both products are exact.
  Value exponent = graph.map(And, {graph.bitCast(magnitude, I32), exponentMask});
  exponent = graph.map(Max, {exponent, llvm::bit_cast<int32_t>(float(marks.leastNormal))});
  Value gap = graph.sub(exponent, type.mantissaBits * exponentUnit);
  Value inverse = graph.bitCast(graph.sub(2 * wideBias * exponentUnit, gap), F32);
  magnitude = graph.mul(graph.map(Round, {graph.mul(magnitude, inverse)}), graph.bitCast(gap, F32));
  if (!saturates)
    magnitude = graph.select(graph.map(Gt, {magnitude, marks.largest}),
                             type.kind == Ieee ? INFINITY : NAN, magnitude);
  Value result = graph.map(CopySign, {magnitude, x});
  if (type.kind == NanForZero)
    return graph.select(graph.map(Eq, {magnitude, 0}), 0, result);
  // A type that has no NaN gives the zero of the other sign, as ONNX's own implementation does.
  if (type.kind == Finite)
    return graph.select(
        graph.map(IsNan, {x}),
        graph.bitCast(graph.select(isNegative(graph, x), graph.scalar(I32, 0), INT32_MIN), F32),
        result);
  return result;
}

} // namespace

const SmallType *findSmallType(int64_t dataType) {
  bool isSmall = dataType >= firstDataType && dataType < firstDataType + std::ssize(smallTypes);
  return isSmall ? &smallTypes[dataType - firstDataType] : nullptr;
}

Item fromStored(GraphBuilder &graph, Value stored, const SmallType *type) {
  return type && type->isInteger() ? withType(stored, type) : fromBytes(graph, stored, type);
}

Item fromBytes(GraphBuilder &graph, Value bytes, const SmallType *type) {
  if (!type)
    return bytes;
  bytes = graph.convert(bytes, type->getStoredType());
  if (type->isInteger())
    return withType(graph.map(Shr, {graph.map(Shl, {bytes, 8 - type->bits}), 8 - type->bits}),
                    type);
  Value codes = graph.convert(bytes, I32);
  return withType(type->kind == PowerOfTwo ? decodePower(graph, codes)
                                           : decodeFloat(graph, codes, *type),
                  type);
}

Value toBytes(GraphBuilder &graph, Value numbers, const SmallType *type) {
  if (!type || type->isInteger())
    return numbers;
  numbers = graph.convert(numbers, F32);
  return graph.convert(type->kind == PowerOfTwo
                           ? graph.map(Shr, {graph.bitCast(numbers, I32), wideMantissaBits})
                           : encodeFloat(graph, numbers, *type),
                       U8);
}

Item castToSmall(GraphBuilder &graph, Value x, const SmallType &type, SmallRounding rounding) {
  if (type.isInteger()) {
    if (!isFloat(elementTypeOf(x)))
      return fromBytes(graph, x, &type);
    // Unlike other casts, ONNX Runtime's to these types round. What lies out of range is undefined,
    // and 0 in ONNX's own implementation.
    Value whole = quantize(graph, x, nullptr, I32, Ties::AwayFromZero);
    Value fits = graph.map(Eq, {whole, clampToRange(graph, whole, type)});
    return withType(graph.convert(graph.select(fits, whole, 0), type.getStoredType()), &type);
  }
  x = graph.convert(x, F32);
  return withType(type.kind == PowerOfTwo ? roundToPower(graph, x, rounding)
                                          : roundToFloat(graph, x, type, rounding.saturates),
                  &type);
}

Item quantizeToSmall(GraphBuilder &graph, Value scaled, Value zeroPoint, const SmallType &type,
                     bool saturates) {
  if (type.isInteger())
    return withType(
        clampToRange(graph, quantize(graph, scaled, zeroPoint, type.getStoredType()), type), &type);
  scaled = widen(graph, scaled);
  if (zeroPoint) {
    zeroPoint = graph.broadcast(graph.convert(zeroPoint, F32), shapeOf(scaled));
    // A float8 zero keeps its sign, which adding a zero point of 0 would lose.
    Value sum = graph.add(scaled, zeroPoint);
    scaled = type.bits == 8 ? graph.select(graph.map(Eq, {zeroPoint, 0}), scaled, sum) : sum;
  }
  return castToSmall(graph, scaled, type, {saturates});
}

} // namespace tenon::onnx
