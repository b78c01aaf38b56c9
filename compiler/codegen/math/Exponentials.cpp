// The functions built on exp, and erf. None of them branches.
#include "compiler/codegen/math/Coefficients.h"
#include "compiler/codegen/math/Doubles.h"

#include <numbers>

namespace tenon::scalar {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

/// x = n ln 2 + remainder, with |remainder| at most half of ln 2.
struct Octaves {
  Lanes biased; ///< an integer whose low bits, one more than an exponent has, are n + bias
  Lanes remainder;

  /// The float whose exponent field is n + bias: zero for 0, and infinite for all ones.
  Lanes getPower() const { return (biased << getMantissaBits(biased)).asFloat(); }
};

/// Splits `direction` * x, where the direction is 1 or -1. An f64's remainder can be had as a pair.
Octaves splitIntoOctaves(Lanes x, int bias, double direction = 1, Pair *parts = nullptr) {
  // Short enough that n times it is exact.
  double ln2High = byWidth(x, 0x1.62e4p-1, f64::ln2Parts[0]);
  double ln2Low = byWidth(x, ln2 - ln2High, f64::ln2Parts[1]);
  Lanes shifted = mulAdd(x, direction * log2e, getRoundingShift(x) + bias);
  Lanes n = shifted - (getRoundingShift(x) + bias);
  Lanes high = mulAdd(n, -ln2High, direction < 0 ? -x : x);
  if (parts)
    *parts = {high, n * -ln2Low};
  return {shifted.bits(), mulAdd(n, -ln2Low, high)};
}

Lanes expm1OfRemainder(Lanes r) {
  return mulAdd(r * r, polynomial(r, byWidth<Coefficients>(r, expm1P, f64::expm1P)), r);
}

Lanes scaledExpOfRemainder(Lanes remainder, double scale) {
  if (isDouble(remainder))
    return mulAdd(expm1OfRemainder(remainder), scale, scale);
  return mulAdd(polynomial(remainder, expP, scale), remainder, scale);
}

// Results span more octaves than an exponent field does, so 2^n comes in two factors. The bias
// makes one of them zero from where the result underflows, so a softmax's masked elements never
// meet a subnormal number, which costs Intel cores over a hundred cycles.
int getUnderflowBias(Lanes x) { return getExponentBias(x) + getMantissaBits(x) + 2; }
/// What makes up for the biases of those factors.
double getHeadroom(Lanes x) { return std::ldexp(1, 2 * getExponentBias(x) - getUnderflowBias(x)); }

Lanes raise(Lanes fraction, const Octaves &octaves) {
  int bits = getMantissaBits(fraction);
  Lanes first = (octaves.biased << (bits - 1)) & int64_t(2 * getExponentBias(fraction) + 1) << bits;
  Lanes second = (octaves.biased << bits) - first;
  return fraction * first.asFloat() * second.asFloat();
}

/// `scale` * exp(x), for x up to just past where that is 0 or infinite, and a scale that is a small
/// power of two.
Lanes scaledExp(Lanes x, double scale) {
  Octaves octaves = splitIntoOctaves(x, getUnderflowBias(x));
  return raise(scaledExpOfRemainder(octaves.remainder, scale * getHeadroom(x)), octaves);
}

/// Just past where exp overflows.
double getOverflow(Lanes x) { return byWidth(x, 89, 710); }
Lanes clampExponent(Lanes x) { return clamp(x, byWidth(x, -105, -746), getOverflow(x)); }

Lanes halfExpOfMagnitude(Lanes x) { return scaledExp(min(abs(x), getOverflow(x) + 1), 0.5); }

Lanes erfOfDouble(Lanes x) {
  Lanes a = min(abs(x), 6), square = a * a, above = a + 2;
  Lanes near = mulAdd(polynomial(square, f64::erfP), a, a);
  Lanes rest = polynomial((a - 2) / above, f64::erfcP);
  return copySign(select(a < 1, near, 1 - rest * scaledExp(-square, 1)), x);
}

} // namespace

Lanes exp(Lanes x) { return scaledExp(clampExponent(x), 1); }

Lanes exp(const Pair &x) {
  Lanes clamped = clampExponent(x.high);
  Pair parts;
  Octaves octaves = splitIntoOctaves(clamped, getUnderflowBias(clamped), 1, &parts);
  auto [r, lost] = addExactly(parts.high, parts.low + select(clamped == x.high, x.low, 0));
  auto [linear, rounding] = addExactly(r.splat(1), r);
  Lanes square = r * r, slight = mulAdd(lost, linear, rounding);
  Lanes fraction = linear + mulAdd(square, polynomial(r, f64::expm1P), slight);
  return raise(fraction * getHeadroom(r), octaves);
}

Lanes expm1(Lanes x) {
  // Half of the result is computed, since 2^n alone can overflow where the result does not.
  Octaves octaves =
      splitIntoOctaves(clamp(x, byWidth(x, -18, -38), getOverflow(x)), getExponentBias(x) - 1);
  Lanes halfPower = octaves.getPower();
  Lanes half = mulAdd(halfPower, expm1OfRemainder(octaves.remainder), halfPower - 0.5);
  return select(abs(x) < byWidth(x, 0x1p-25, 0x1p-54), x, half + half);
}

Lanes sigmoid(Lanes x) {
  // Both sides of 1 / (1 + exp(-x)) are scaled by 2^-24, which keeps the denominator finite for as
  // long as the result is not zero. At the lower clamp the power, and so the denominator, is inf.
  Octaves octaves = splitIntoOctaves(clamp(x, -105.25, 18), 127 - 24, -1);
  return 0x1p-24 / mulAdd(scaledExpOfRemainder(octaves.remainder, 1), octaves.getPower(), 0x1p-24);
}

Lanes sinh(Lanes x) {
  Lanes square = x * x, half = halfExpOfMagnitude(x);
  Lanes near =
      mulAdd(polynomial(square, byWidth<Coefficients>(x, sinhP, f64::sinhP)) * square, x, x);
  return copySign(select(square < 4, near, half - 0.25 / half), x);
}

Lanes cosh(Lanes x) {
  Lanes half = halfExpOfMagnitude(x);
  return half + 0.25 / half;
}

Lanes tanh(Lanes x) {
  if (isDouble(x)) {
    Octaves octaves = splitIntoOctaves(2 * min(abs(x), 20), getExponentBias(x));
    Lanes power = octaves.getPower(), rest = expm1OfRemainder(octaves.remainder);
    Lanes e = mulAdd(power, rest, power - 1);
    return copySign(e / (e + 2), x);
  }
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
  if (isDouble(x))
    return erfOfDouble(x);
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
