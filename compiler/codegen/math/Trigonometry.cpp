// The circular functions and their inverses.
#include "compiler/codegen/math/Coefficients.h"
#include "compiler/codegen/math/Doubles.h"

#include <numbers>

namespace tenon::scalar {
namespace {

using std::numbers::pi;

/// |x| = count * pi/2 + remainder. Only the count's low two bits are kept.
struct Quadrants {
  Lanes count, remainder;
};

/// Payne and Hanek's reduction of one finite f32 of at least 2^12. Of 1 / (2 pi), only the 96 bits
/// at the argument's exponent matter: earlier ones add whole turns, and later ones too little.
Quadrants reduceHuge(Lanes a) {
  // 32 bits a word. The first word is the integer part.
  static constexpr uint64_t turnsPerRadian[] = {0,          0x28be60db, 0x9391054a, 0x7f09d5f4,
                                                0x7d4d3770, 0x36d8a566, 0x4f10e410, 0x7f9458ea};
  Lanes bits = a.bits().toInteger(64, true);
  Lanes mantissa = (bits & ((1 << mantissaBits) - 1)) | 1 << mantissaBits;
  Lanes offset = (bits >> mantissaBits) + (32 - 127 - mantissaBits);
  auto product = [&](int word) {
    Lanes index = (offset >> 5) + word;
    Lanes pair = lookUp(turnsPerRadian, index) << 32 | lookUp(turnsPerRadian, index + 1);
    return mantissa * (pair << (offset & 31) >> 32);
  };
  Lanes turn = (product(0) << 32) + product(1) + (product(2) >> 32); // in units of 2^-64
  Lanes count = (turn + (int64_t(1) << 61)) >> 62;
  Lanes remainder = (turn << 2).asSigned().toFloat(hasDoubles(a) ? 64 : 32) * (pi / 2 * 0x1p-64);
  return {count.toInteger(32), remainder.toFloat(32)};
}

/// The same for an f64, with 192 bits. They are multiplied in limbs of 32, from the lowest.
Quadrants reduceHugeDouble(Lanes a) {
  constexpr int64_t limbMask = 0xffffffff;
  Lanes bits = a.bits().asUnsigned(), offset = (bits >> 52) + (64 - 1023 - 52);
  Lanes lower = bits & limbMask, upper = (bits >> 32 & 0xfffff) | 0x100000;
  Lanes shift = offset & 63, word = lookUp(f64::turnsPerRadian, (offset >> 6) + 3);
  Lanes lowerSum = bits.splatInteger(0), sum = lowerSum, previous = lowerSum;
  LanesList limbs;
  for (int position : {2, 1, 0}) {
    Lanes tail = word >> 1 >> (shift ^ 63);
    word = lookUp(f64::turnsPerRadian, (offset >> 6) + position);
    Lanes aligned = word << shift | tail;
    for (Lanes factor : {aligned & limbMask, aligned >> 32}) {
      lowerSum = lowerSum >> 32;
      lowerSum = lowerSum + lower * factor;
      sum = (sum >> 32) + upper * std::exchange(previous, factor);
      sum = sum + (lowerSum & limbMask);
      limbs.push_back(sum & limbMask);
    }
  }
  Lanes high = limbs[5] << 32 | limbs[4], low = limbs[3] << 32 | limbs[2];
  Lanes count = (high + (int64_t(1) << 61)) >> 62;

  // The size of the rest, in 2^-64 of a quadrant. Its first 20 bits have an exact product.
  Lanes sign = ((high << 2).asSigned() >> 63).asUnsigned();
  high = (high << 2 | low >> 62) ^ sign;
  Lanes fraction = ((low << 2 ^ sign) >> 11).asSigned().toFloat(64) * 0x1p-53;
  Lanes first = (high & -(int64_t(1) << 43)).asSigned().toFloat(64);
  Lanes rest = (high & ((int64_t(1) << 43) - 1)).asSigned().toFloat(64) + fraction;
  rest = mulAdd(first, f64::shortQuadrantParts[1] + f64::shortQuadrantParts[2], rest * (pi / 2));
  Lanes size = mulAdd(first, f64::shortQuadrantParts[0], rest) * 0x1p-64;
  return {count.asSigned(), flipSign(size, sign << 63)};
}

/// a - n pi/2 for n below 2^17, or without f64 below 2^12. An f64's may reach 2^20. Nearly all bits
/// can cancel, so pi/2 comes in parts.
Lanes subtractQuadrants(Lanes a, Lanes n) {
  if (isDouble(a)) {
    for (double part : a.target->hasFma ? Coefficients(f64::quadrantParts)
                                        : Coefficients(f64::shortQuadrantParts))
      a = mulAdd(n, -part, a);
    return a;
  }
  // A GPU's multiply-add may round twice, so these parts are short enough for exact products.
  if (!hasDoubles(a)) {
    for (double part : {0x1.922p+0, -0x1.2aep-18, -0x1.deap-31, 0x1.184698p-44})
      a = mulAdd(n, -part, a);
    return a;
  }
  if (a.target->hasFma) {
    for (double part : {0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50})
      a = mulAdd(n, -part, a);
    return a;
  }
  Lanes wide = n.toFloat(64);
  return (a.toFloat(64) - wide * 0x1.921fb544p+0 - wide * 0x1.0b4611a626331p-34).toFloat(32);
}

Quadrants reduce(Lanes x) {
  double huge = byWidth(x, hasDoubles(x) ? 0x1p17 : 0x1p12, 0x1p20);
  Lanes a = abs(x), shifted = mulAdd(a, 2 / pi, getRoundingShift(x));
  // An infinite argument has become NaN here.
  LanesList usual{shifted.bits(), subtractQuadrants(a, shifted - getRoundingShift(x))};
  Lanes isHuge = (a >= huge) & (a < infinity);
  LanesList result = patchWhere(isHuge, usual, [&] {
    return mapLanes({usual[0], select(isHuge, a, huge)}, [](const LanesList &lane) -> LanesList {
      Quadrants quadrants = isDouble(lane[1]) ? reduceHugeDouble(lane[1]) : reduceHuge(lane[1]);
      return {quadrants.count, quadrants.remainder};
    });
  });
  return {result[0], result[1]};
}

/// Tests the bit as a sign, which is where an x86 blend looks for its condition.
Lanes isOdd(Lanes count) { return (count << (count.getWidth() - 1)) < 0; }

/// x + x^3 P(x^2)
Lanes oddSeries(Lanes x, Lanes square, llvm::ArrayRef<double> coefficients) {
  return mulAdd(polynomial(square, coefficients) * square, x, x);
}

std::pair<Lanes, Lanes> getSineAndCosine(Lanes r) {
  Lanes square = r * r, sine = oddSeries(r, square, byWidth<Coefficients>(r, sinP, f64::sinP));
  return {sine, mulAdd(polynomial(square, byWidth<Coefficients>(r, cosP, f64::cosP)), square, 1)};
}

Lanes sineOfQuadrants(Lanes count, Lanes r) {
  auto [sine, cosine] = getSineAndCosine(r);
  return flipSign(select(isOdd(count), cosine, sine), (count & 2) << (r.getWidth() - 2));
}

/// asin |x| up to 1/2, and beyond that acos |x|, which is 2 asin sqrt((1 - |x|) / 2).
struct Arc {
  Lanes angle, isComplement;
};

Arc getArc(Lanes x) {
  Lanes a = abs(x), isComplement = a > 0.5;
  Lanes square = select(isComplement, mulAdd(a, -0.5, 0.5), a * a);
  return {oddSeries(select(isComplement, 2 * sqrt(square), a), square,
                    byWidth<Coefficients>(x, asinP, f64::asinP)),
          isComplement};
}

/// The angle whose tangent is `ratio`, at most 1, or where `isSteep` the reciprocal of that.
Lanes getAngle(Lanes ratio, Lanes isSteep) {
  Lanes angle = oddSeries(ratio, ratio * ratio, byWidth<Coefficients>(ratio, atanP, f64::atanP));
  return select(isSteep, pi / 2 - angle, angle);
}

} // namespace

Lanes sin(Lanes x) {
  auto [count, r] = reduce(x);
  return flipSign(sineOfQuadrants(count, r), signBit(x));
}

Lanes cos(Lanes x) {
  auto [count, r] = reduce(x);
  return sineOfQuadrants(count + 1, r);
}

Lanes tan(Lanes x) {
  auto [count, r] = reduce(x);
  if (isDouble(x)) {
    auto [sine, cosine] = getSineAndCosine(r);
    Lanes rise = select(isOdd(count), -cosine, sine), run = select(isOdd(count), sine, cosine);
    return flipSign(rise / run, signBit(x));
  }
  Lanes tangent = oddSeries(r, r * r, tanP);
  return flipSign(select(isOdd(count), -1 / tangent, tangent), signBit(x));
}

Lanes asin(Lanes x) {
  auto [angle, isComplement] = getArc(x);
  return copySign(select(isComplement, pi / 2 - angle, angle), x);
}

Lanes acos(Lanes x) {
  auto [angle, isComplement] = getArc(x);
  return select(isComplement, select(x < 0, pi - angle, angle), pi / 2 - copySign(angle, x));
}

Lanes atan(Lanes x) {
  Lanes a = abs(x), isSteep = a > 1;
  return copySign(getAngle(select(isSteep, 1 / a, a), isSteep), x);
}

Lanes atan2(Lanes y, Lanes x) {
  Lanes rise = abs(y), run = abs(x), isSteep = rise > run;
  Lanes ratio = select(isSteep, run, rise) / select(isSteep, rise, run);
  // C gives meanings to 0/0 and inf/inf.
  ratio = select(rise == run, select(run == 0, run, 1), ratio);
  Lanes angle = getAngle(ratio, isSteep);
  return copySign(select(x.bits() < 0, pi - angle, angle), y);
}

} // namespace tenon::scalar
