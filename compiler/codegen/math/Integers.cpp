// Integer division, powers and shifts that are defined for every operand.
#include "compiler/codegen/math/Math.h"

namespace tenon::scalar {
namespace {

/// For a divisor that is not zero, and a quotient that does not overflow.
Lanes divideSafely(Lanes x, Lanes y) {
  // LLVM turns a constant divisor into a multiplication.
  if (y.getIntegerConstant() || x.getWidth() == 64 || !hasDoubles(x))
    return x / y;
  // Vector units divide only floats. When the operands fit the mantissa, a rounded quotient never
  // reaches the next integer.
  unsigned floatWidth = x.getWidth() == 32 ? 64 : 32;
  Lanes quotient = x.toFloat(floatWidth) / y.toFloat(floatWidth);
  return quotient.toInteger(32, x.isUnsigned && x.getWidth() == 32)
      .toInteger(x.getWidth(), x.isUnsigned);
}

Lanes powerBySquaring(Lanes x, Lanes y) {
  Lanes one = x.splatInteger(1);
  if (std::optional<llvm::APInt> exponent = y.getIntegerConstant()) {
    Lanes result = one;
    for (unsigned bit : llvm::reverse(llvm::seq(exponent->getActiveBits())))
      result = (*exponent)[bit] ? result * result * x : result * result;
    return result;
  }
  auto hasBitsLeft = [](const LanesList &state) { return state[2] != 0; };
  return repeatWhile({one, x, y.asUnsigned()}, hasBitsLeft, [](const LanesList &state) {
    Lanes result = state[0], base = state[1], exponent = state[2];
    return LanesList{select((exponent & 1) != 0, result * base, result), base * base,
                     exponent >> 1};
  })[0];
}

/// Lets a broadcast constant fold through the guards around an operation.
Lanes exposeConstant(Lanes x) {
  std::optional<llvm::APInt> constant = x.getIntegerConstant();
  return constant ? x.splatInteger(constant->getSExtValue()) : x;
}

} // namespace

Lanes divideIntegers(Lanes x, Lanes y) {
  y = exposeConstant(y);
  // Narrower quotients are computed in 32 bits, so MIN / -1 wraps by itself.
  if (x.isUnsigned || (x.getWidth() < 32 && !y.getIntegerConstant() && hasDoubles(x)))
    return select(y == 0, 0, divideSafely(x, select(y == 0, 1, y)));
  Lanes quotient = divideSafely(x, select((y == 0) | (y == -1), 1, y));
  return select(y == 0, 0, select(y == -1, -x, quotient));
}

Lanes remainderOfIntegers(Lanes x, Lanes y) {
  y = exposeConstant(y);
  // Dividing by 1 leaves the 0 that is wanted of both 0 and -1.
  Lanes divisor = select(x.isUnsigned ? y == 0 : (y == 0) | (y == -1), 1, y);
  return x - divideSafely(x, divisor) * divisor;
}

Lanes powerOfIntegers(Lanes x, Lanes y) {
  y = exposeConstant(y);
  if (x.isUnsigned)
    return powerBySquaring(x, y);
  // Only 1 and -1 have whole reciprocals, and for them only the exponent's parity counts.
  Lanes isReciprocal = y < 0;
  Lanes power = powerBySquaring(x, select(isReciprocal, y & 1, y));
  return select(isReciprocal & (abs(x) != 1), 0, power);
}

Lanes shiftLeft(Lanes x, Lanes count) {
  return select(count.asUnsigned() < x.getWidth(), x << count, 0);
}

Lanes shiftRight(Lanes x, Lanes count) {
  if (x.isUnsigned)
    return select(count < x.getWidth(), x >> count, 0);
  return x >> min(count.asUnsigned(), x.getWidth() - 1);
}

} // namespace tenon::scalar
