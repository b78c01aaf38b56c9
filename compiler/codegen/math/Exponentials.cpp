// The f32 functions built on exp, and erf. None of them branches.
#include "compiler/codegen/math/Coefficients.h"
#include "compiler/codegen/math/Math.h"

#include <numbers>

namespace tenon::scalar {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

/// x = n ln 2 + remainder, with |remainder| at most half of ln 2.
struct Octaves {
  Lanes biased; ///< an integer whose low nine bits are n + bias
  Lanes remainder;

  /// 2^(n + bias - 127): zero where n + bias is 0, and infinite where it is 255.
  Lanes getPower() const { return (biased << mantissaBits).asFloat(); }
};

/// Splits `direction` * x, where the direction is 1 or -1.
Octaves splitIntoOctaves(Lanes x, int bias, double direction = 1) {
  constexpr double ln2High = 0x1.62e4p-1; // short enough that n times it is exact
  Lanes shifted = mulAdd(x, direction * log2e, roundingShift + bias);
  Lanes n = shifted - (roundingShift + bias);
  Lanes high = mulAdd(n, -ln2High, direction < 0 ? -x : x);
  return {shifted.bits(), mulAdd(n, ln2High - ln2, high)};
}

Lanes scaledExpOfRemainder(Lanes remainder, double scale) {
  return mulAdd(polynomial(remainder, expP, scale), remainder, scale);
}

/// `scale` * exp(x), for x from -105 to 90 and a scale that is a small power of two.
Lanes scaledExp(Lanes x, double scale) {
  // Results span more octaves than an exponent field does, so 2^n comes in two factors. The bias
  // makes one of them zero from where the result underflows, so a softmax's masked elements never
  // meet a subnormal number, which costs Intel cores over a hundred cycles.
  constexpr int bias = 152;
  Octaves octaves = splitIntoOctaves(x, bias);
  Lanes first = (octaves.biased << (mantissaBits - 1)) & 0x7f800000;
  Lanes second = (octaves.biased << mantissaBits) - first;
  Lanes fraction = scaledExpOfRemainder(octaves.remainder, std::ldexp(scale, 2 * 127 - bias));
  return fraction * first.asFloat() * second.asFloat();
}

Lanes halfExpOfMagnitude(Lanes x) { return scaledExp(min(abs(x), 90), 0.5); }

} // namespace

Lanes exp(Lanes x) { return scaledExp(clamp(x, -105, 89), 1); }

Lanes expm1(Lanes x) {
  // Half of the result is computed, since 2^n alone can overflow where the result does not.
  Octaves octaves = splitIntoOctaves(clamp(x, -18, 89), 126);
  Lanes r = octaves.remainder, halfPower = octaves.getPower();
  Lanes half = mulAdd(halfPower, mulAdd(r * r, polynomial(r, expm1P), r), halfPower - 0.5);
  return select(abs(x) < 0x1p-25, x, half + half);
}

Lanes sigmoid(Lanes x) {
  // Both sides of 1 / (1 + exp(-x)) are scaled by 2^-24, which keeps the denominator finite for as
  // long as the result is not zero. At the lower clamp the power, and so the denominator, is inf.
  Octaves octaves = splitIntoOctaves(clamp(x, -105.25, 18), 127 - 24, -1);
  return 0x1p-24 / mulAdd(scaledExpOfRemainder(octaves.remainder, 1), octaves.getPower(), 0x1p-24);
}

Lanes sinh(Lanes x) {
  Lanes square = x * x, half = halfExpOfMagnitude(x);
  Lanes near = mulAdd(polynomial(square, sinhP) * square, x, x);
  return copySign(select(square < 4, near, half - 0.25 / half), x);
}

Lanes cosh(Lanes x) {
  Lanes half = halfExpOfMagnitude(x);
  return half + 0.25 / half;
}

Lanes tanh(Lanes x) {
  // With e = expm1(2x), tanh(x) = e / (e + 2). Here n is small wherever an error in r shows, so ln
  // 2 needs no second part.
  x = clamp(x, -10, 10);
  Lanes shifted = mulAdd(x, 2 * log2e, roundingShift + 127);
  Lanes r = mulAdd(shifted - (roundingShift + 127), -ln2 / 2, x);
  Lanes power = (shifted.bits() << mantissaBits).asFloat();

  llvm::SmallVector<double> slopeP{2}; // of expm1(2r) / r
  for (double coefficient : expm1P)
    slopeP.push_back(std::ldexp(coefficient, int(slopeP.size()) + 1));
  // Subtracting 1 - power, unlike adding power - 1, keeps the sign of a zero.
  Lanes e = mulAdd(polynomial(r, slopeP), r * power, -(1 - power));
  return e / (e + 2);
}

Lanes erf(Lanes x) {
  // 2y / (1 + y^2) is flat at y = 1, so where erf nears 1 it squares the errors of y = p / q.
  // Written as 2pq / (2pq + gap^2), with gap = q - p, it cannot exceed 1 either.
  Lanes a = min(abs(x), 4), square = a * a;
  Lanes p = mulAdd(polynomial(square, erfP), square * a, a);
  double first = erfQ[0];
  Lanes rest = mulAdd(polynomial(square, llvm::ArrayRef(erfQ).drop_front()), square, -p);

  // The gap is first + rest. For small x, only these orders of rounding stay within 4 ULP.
  if (x.target->hasFma) {
    Lanes gap = first + rest, product = (p + p) * (gap + p);
    return flipSign(product / mulAdd(gap, gap, product), signBit(x));
  }
  Lanes product = (p + p) * (first + (rest + p));
  return flipSign(product / (rest * (rest + 2 * first) + first * first + product), signBit(x));
}

} // namespace tenon::scalar
