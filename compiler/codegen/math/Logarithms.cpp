// The functions built on log.
#include "compiler/codegen/math/Coefficients.h"
#include "compiler/codegen/math/Doubles.h"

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
  int bits = getMantissaBits(x);
  Lanes offset =
      x.bits() - byWidth<int64_t>(x, std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2),
                                  std::bit_cast<int64_t>(std::numbers::sqrt2 / 2));
  // Few vector units can convert an i64, or shift its sign.
  Lanes exponent =
      isDouble(x) ? (offset.asUnsigned() >> 32).toInteger(32) >> (bits - 32) : offset >> bits;
  return {exponent.toFloat(x.getWidth()), (x.bits() - (offset & -(int64_t(1) << bits))).asFloat()};
}

/// Where the logarithm is not finite the exponent is that logarithm. The mantissa is always finite.
Factors factor(Lanes x) {
  int bits = getMantissaBits(x);
  Factors usual = factorNormal(x);
  // Adding to the exponent field makes infinity and NaN negative, so one signed test finds all.
  Lanes isSpecial = x.bits() + (int64_t(1) << bits) < int64_t(2) << bits;
  LanesList result = patchWhere(isSpecial, {usual.exponent, usual.mantissa}, [&]() -> LanesList {
    Factors scaled = factorNormal(x * std::ldexp(1, bits));
    Lanes exponent = select(x < infinity, scaled.exponent - bits, x);
    return {select(x < 0, notANumber, select(x == 0, -infinity, exponent)), scaled.mantissa};
  });
  return {result[0], result[1]};
}

/// log(1 + f) - f + `addend`, where 1 + f is a mantissa.
Lanes addCurvature(Lanes f, Lanes addend) {
  if (!isDouble(f))
    return mulAdd(polynomial(f, logP), f * f, addend);
  // The series in s starts with 2s, which is f - sf.
  Lanes s = f / (f + 2), square = s * s;
  Lanes series = mulAdd(polynomial(square, f64::logP), square, 2.0 / 3);
  return mulAdd(s, mulAdd(series, square, -f), addend);
}

Pair multiplyExactly(Lanes a, Lanes b) {
  Lanes product = a * b;
  if (a.target->hasFma)
    return {product, mulAdd(a, b, -product)};
  auto split = [](Lanes x) {
    Lanes high = (x.bits() & -(1 << 27)).asFloat();
    return Pair{high, x - high};
  };
  Pair x = split(a), y = split(b);
  Lanes rest = mulAdd(x.high, y.low, x.high * y.high - product);
  return {product, mulAdd(x.low, y.low, mulAdd(x.low, y.high, rest))};
}

Pair multiply(const Pair &a, const Pair &b) {
  auto [high, low] = multiplyExactly(a.high, b.high);
  return {high, mulAdd(a.high, b.low, mulAdd(a.low, b.high, low))};
}

/// The product y log x magnifies the logarithm's error up to 750 times, so both are pairs.
Lanes powerOfDouble(Lanes x, Lanes y) {
  auto [exponent, mantissa] = factor(x);
  Lanes f = mantissa - 1;
  Pair divisor = addExactly(f.splat(2), f);
  Lanes quotient = f / divisor.high;
  Pair back = multiplyExactly(quotient, divisor.high);
  Lanes missing = f - back.high - back.low;
  Pair s{quotient, (missing - quotient * divisor.low) / divisor.high};

  Pair square = multiply(s, s);
  Pair series = addExactly(f.splat(2.0 / 3), polynomial(square.high, f64::logP) * square.high);
  series.low = series.low + 0x1p-53 / 3; // what 2 / 3 lost
  Pair cubic = multiply(multiply(square, s), series);
  Pair near = addExactly(2 * s.high, cubic.high);
  Pair whole = addExactly(exponent * f64::ln2Parts[0], near.high);
  Lanes low = mulAdd(2, s.low, cubic.low) + near.low + whole.low;
  Pair log = addExactly(whole.high, mulAdd(exponent, f64::ln2Parts[1], low));
  log.high = select(abs(exponent) < infinity, log.high, exponent);

  Pair product = multiplyExactly(y, log.high);
  return exp(Pair{product.high, mulAdd(y, log.low, product.low)});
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
  return mulAdd(exponent, ln2, addCurvature(f, f));
}

Lanes log1p(Lanes x) {
  Lanes sum = x + 1;
  auto [exponent, mantissa] = factor(sum);
  Lanes f = mantissa - 1;
  // What the sum rounded away, times the logarithm's slope.
  Lanes correction =
      select((sum > 0) & (sum < byWidth(x, 0x1p25, 0x1p54)), (x - (sum - 1)) / sum, 0);
  Lanes result = mulAdd(exponent, ln2, f + addCurvature(f, correction));
  return select(x == 0, x, result);
}

// From 2^28 on, where squares may overflow, asinh and acosh are both log(2x).

Lanes asinh(Lanes x) {
  Lanes a = abs(x), isLarge = a > 0x1p28;
  Lanes result = log1p(select(isLarge, a - 1, mulAdd(a, a / (1 + sqrt(mulAdd(a, a, 1))), a)));
  return copySign(select(isLarge, result + ln2, result), x);
}

Lanes acosh(Lanes x) {
  Lanes t = x - 1, isLarge = x > 0x1p28;
  Lanes result = log1p(select(isLarge, t, t + sqrt(mulAdd(t, t, t + t))));
  return select(x < 1, notANumber, select(isLarge, result + ln2, result));
}

Lanes atanh(Lanes x) {
  // This is 2a / (1 - a), in a form whose leading term is exact.
  Lanes a = abs(x), twice = a + a;
  Lanes result = 0.5 * log1p(mulAdd(twice, a / (1 - a), twice));
  return copySign(select(a > 1, notANumber, result), x);
}

Lanes pow(Lanes x, Lanes y) {
  Lanes magnitude = isDouble(x)     ? powerOfDouble(abs(x), y)
                    : hasDoubles(x) ? widePower(abs(x), y)
                                    : narrowPower(abs(x), y);
  magnitude = select((abs(x) == 1) | (y == 0), 1, magnitude);

  Lanes isWhole = trunc(y) == y;
  Lanes oddBit = isDouble(x)
                     ? select(isWhole & (trunc(y * 0.5) != y * 0.5), y.splat(-0.0), 0).bits()
                     : select(isWhole & (abs(y) < 0x1p24), y, 0).toInteger(32) << 31;
  Lanes isUndefined = (x < 0) & (x > -infinity) & ~isWhole;
  return select(isUndefined, notANumber, flipSign(magnitude, x.bits() & oddBit));
}

} // namespace tenon::scalar
