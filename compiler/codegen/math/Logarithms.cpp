// The f32 functions built on log.
#include "compiler/codegen/math/Coefficients.h"
#include "compiler/codegen/math/Math.h"

#include <bit>
#include <numbers>

namespace tenon::scalar {
namespace {

using std::numbers::ln2;

/// x = 2^exponent * mantissa, with the mantissa within a factor of sqrt 2 of 1.
struct Factors {
  Lanes exponent, mantissa;
};

Factors factorNormal(Lanes x) {
  Lanes offset = x.bits() - std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2);
  return {(offset >> mantissaBits).toFloat(32),
          (x.bits() - (offset & -(1 << mantissaBits))).asFloat()};
}

/// Where the logarithm is not finite the exponent is that logarithm. The mantissa is always finite.
Factors factor(Lanes x) {
  Factors usual = factorNormal(x);
  // Adding to the exponent field makes infinity and NaN negative, so one signed test finds all.
  Lanes isSpecial = x.bits() + (1 << mantissaBits) < 2 << mantissaBits;
  LanesList result = patchWhere(isSpecial, {usual.exponent, usual.mantissa}, [&]() -> LanesList {
    Factors scaled = factorNormal(x * 0x1p23);
    Lanes exponent = select(x < infinity, scaled.exponent - 23, x);
    return {select(x < 0, notANumber, select(x == 0, -infinity, exponent)), scaled.mantissa};
  });
  return {result[0], result[1]};
}

Lanes exp2OfWide(Lanes x) {
  constexpr double wideShift = 0x1.8p52 + 1023;
  x = clamp(x, -200, 200);
  Lanes shifted = x + wideShift;
  Lanes r = x - (shifted - wideShift);
  return mulAdd(polynomial(r, wideExp2P), r, 1) * (shifted.bits() << 52).asFloat();
}

/// The product y log x magnifies the logarithm's error up to 150 times, so both are in f64. That
/// also makes exact whatever an f32 can hold exactly, such as 3^4.
Lanes widePower(Lanes x, Lanes y) {
  auto [exponent, mantissa] = factor(x);
  Lanes wide = mantissa.toFloat(64), s = (wide - 1) / (wide + 1);
  Lanes log2 = mulAdd(polynomial(s * s, wideLog2P), s, exponent.toFloat(64));
  return exp2OfWide(log2 * y.toFloat(64)).toFloat(32);
}

/// Without f64 that error stays. Small whole exponents multiply instead, so 3^4 is still exact.
Lanes narrowPower(Lanes x, Lanes y) {
  constexpr int exponentBits = 5;
  Lanes isSmall = (trunc(y) == y) & (abs(y) < 1 << exponentBits);
  Lanes count = select(isSmall, abs(y), 0).toInteger(32), product = x.splat(1), square = x;
  for (int bit = 0; bit < exponentBits; ++bit, square = square * square)
    product = select((count & 1 << bit) != 0, product * square, product);
  return select(isSmall, select(y < 0, 1 / product, product), exp(y * log(x)));
}

} // namespace

Lanes log(Lanes x) {
  auto [exponent, mantissa] = factor(x);
  Lanes f = mantissa - 1;
  return mulAdd(exponent, ln2, mulAdd(polynomial(f, logP), f * f, f));
}

Lanes log1p(Lanes x) {
  Lanes sum = x + 1;
  auto [exponent, mantissa] = factor(sum);
  Lanes f = mantissa - 1;
  // What the sum rounded away, times the logarithm's slope.
  Lanes correction = select((sum > 0) & (sum < 0x1p25), (x - (sum - 1)) / sum, 0);
  Lanes result = mulAdd(exponent, ln2, f + mulAdd(polynomial(f, logP), f * f, correction));
  return select(x == 0, x, result);
}

// From 2^28 on, where squares may overflow, asinh and acosh are both log(2x).

Lanes asinh(Lanes x) {
  Lanes a = abs(x), isLarge = a > 0x1p28;
  Lanes result = log1p(select(isLarge, a, mulAdd(a, a / (1 + sqrt(mulAdd(a, a, 1))), a)));
  return copySign(select(isLarge, result + ln2, result), x);
}

Lanes acosh(Lanes x) {
  Lanes t = x - 1, isLarge = x > 0x1p28;
  Lanes result = log1p(select(isLarge, x, t + sqrt(mulAdd(t, t, t + t))));
  return select(x < 1, notANumber, select(isLarge, result + ln2, result));
}

Lanes atanh(Lanes x) {
  // This is 2a / (1 - a), in a form whose leading term is exact.
  Lanes a = abs(x), twice = a + a;
  Lanes result = 0.5 * log1p(mulAdd(twice, a / (1 - a), twice));
  return copySign(select(a > 1, notANumber, result), x);
}

Lanes pow(Lanes x, Lanes y) {
  Lanes magnitude = hasDoubles(x) ? widePower(abs(x), y) : narrowPower(abs(x), y);
  magnitude = select((abs(x) == 1) | (y == 0), 1, magnitude);

  Lanes isWhole = trunc(y) == y;
  Lanes oddBit = select(isWhole & (abs(y) < 0x1p24), y, 0).toInteger(32) << 31;
  Lanes isUndefined = (x < 0) & (x > -infinity) & ~isWhole;
  return select(isUndefined, notANumber, flipSign(magnitude, x.bits() & oddBit));
}

} // namespace tenon::scalar
