// Conversions between element types, each rounding at most once.
#include "compiler/codegen/math/Math.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

namespace tenon::scalar {
namespace {

constexpr int f16DroppedBits = 13;
constexpr int32_t f16ExponentOffset = (127 - 15) << mantissaBits;
constexpr double smallestNormalF16 = 0x1p-14;

/// Drops the low bits of a float's pattern, to nearest even. A carry into the exponent is right.
Lanes shiftRounding(Lanes bits, int count) {
  return (bits + ((1 << (count - 1)) - 1) + ((bits >> count) & 1)) >> count;
}

Lanes widenF16InSoftware(Lanes half) {
  Lanes bits = half.asSigned().toInteger(32), magnitude = bits & 0x7fff;
  Lanes normal = (magnitude << f16DroppedBits) + f16ExponentOffset;
  normal = select(magnitude >= 0x7c00, normal + f16ExponentOffset, normal); // infinity and NaN
  Lanes result = select(magnitude < 0x400, magnitude.toFloat(32) * 0x1p-24, normal.asFloat());
  return flipSign(result, bits & INT32_MIN);
}

Lanes narrowToF16InSoftware(Lanes x) {
  Lanes a = min(abs(x), 0x1p16);
  Lanes normal = shiftRounding(a.bits() - f16ExponentOffset, f16DroppedBits);
  // Floats next to 0.5 are as far apart as subnormal halves, so the addition does the rounding.
  Lanes subnormal = (a + 0.5).bits() - x.splat(0.5).bits();
  Lanes magnitude = select(isNan(x), 0x7e00, select(a < smallestNormalF16, subnormal, normal));
  return (magnitude | signBit(x) >> 16).toInteger(16);
}

Lanes narrowToBf16(Lanes x) {
  // What has just been widened, as a cast's result has, needs no rounding. LLVM cannot see that.
  namespace arith = mlir::arith;
  mlir::Value shifted;
  llvm::APInt count;
  auto shift =
      mlir::m_Op<arith::ShLIOp>(mlir::matchers::m_Any(&shifted), mlir::m_ConstantInt(&count));
  if (mlir::matchPattern(x.value, mlir::m_Op<arith::BitcastOp>(shift)) && count == 16)
    return x.with(shifted).toInteger(16);
  // Rounding could turn a NaN into infinity or zero.
  return select(isNan(x), 0x7fc0, shiftRounding(x.bits(), 16)).toInteger(16);
}

// Rounding to odd keeps the evidence that bits were lost, so that a second rounding, to a format at
// least two bits shorter, gives what a direct one would.

Lanes roundF64ToOddF32(Lanes x) {
  Lanes nearest = x.toFloat(32), back = nearest.toFloat(64);
  Lanes truncated = nearest.bits() - (abs(back) > abs(x)).toInteger(32);
  return (truncated | (back != x).toInteger(32)).asFloat();
}

Lanes roundIntegerToOddF64(Lanes x) {
  if (x.getWidth() < 64)
    return x.toFloat(64);
  constexpr int64_t lowBits = 0x7ff;
  Lanes rounded = (x | ((x & lowBits) + lowBits)) & ~lowBits;
  return select(abs(x).asUnsigned() < int64_t(1) << 53, x, rounded).toFloat(64);
}

/// Without f64: the integer itself keeps only its leading 17 to 24 bits.
Lanes roundIntegerToOddF32(Lanes x) {
  Lanes magnitude = abs(x).asUnsigned(), lowBits = magnitude.splatInteger(0);
  for (unsigned length = 24; length < x.getWidth(); length += 8)
    lowBits = select((magnitude >> length) != 0, (int64_t(1) << (length - 16)) - 1, lowBits);
  lowBits = lowBits.asUnsigned(x.isUnsigned);
  return ((x | ((x & lowBits) + lowBits)) & ~lowBits).toFloat(32);
}

/// An f32 that rounds to the same f16 or bf16 as `x` does.
Lanes prepareForHalf(Lanes x, ElementType type) {
  if (x.isFloat())
    return x.getWidth() == 64 ? roundF64ToOddF32(x) : x;
  // An integer too long for f32 overflows f16 in any case.
  if (x.getWidth() <= 16 || type == ElementType::F16)
    return x.toFloat(32);
  return hasDoubles(x) ? roundF64ToOddF32(roundIntegerToOddF64(x)) : roundIntegerToOddF32(x);
}

Lanes saturateToInteger(Lanes x, unsigned width, bool isUnsigned) {
  unsigned valueBits = isUnsigned ? width : width - 1;
  double end = std::ldexp(1.0, int(valueBits));
  Lanes bounded = isUnsigned ? select(x > 0, x, 0) : select(isNan(x), 0, max(x, -end));
  // Where the float can hold the largest integer, clamping is all that it takes.
  if (width < x.getWidth())
    return min(bounded, end - 1).toInteger(32, valueBits == 32).toInteger(width, isUnsigned);
  return select(x >= end, llvm::maxUIntN(valueBits), bounded.toInteger(width, isUnsigned));
}

} // namespace

Lanes widenHalf(Lanes half, ElementType type) {
  if (type == ElementType::BF16)
    return (half.asUnsigned().toInteger(32) << 16).asFloat();
  return half.target->hasHalfConversion ? half.asFloat().toFloat(32) : widenF16InSoftware(half);
}

Lanes narrowToHalf(Lanes x, ElementType type) {
  if (type == ElementType::BF16)
    return narrowToBf16(x);
  return x.target->hasHalfConversion ? x.toFloat(16).bits() : narrowToF16InSoftware(x);
}

Lanes convert(Lanes x, ElementType resultType) {
  unsigned width = 8 * getByteSize(resultType);
  if (resultType == ElementType::Bool)
    return x != 0;
  if (isInteger(resultType))
    return x.isFloat() ? saturateToInteger(x, width, isUnsigned(resultType))
                       : x.toInteger(width, isUnsigned(resultType));
  if (width == 16)
    return widenHalf(narrowToHalf(prepareForHalf(x, resultType), resultType), resultType);
  return x.toFloat(width);
}

} // namespace tenon::scalar
