// The functions that take more than an instruction or two. docs/accuracy.md has their errors.
#pragma once

#include "compiler/codegen/math/Lanes.h"
#include "compiler/dialect/ElementType.h"

namespace tenon::scalar {

/// Whether the bodies for other types may compute in f64, which many GPUs lack.
inline bool hasDoubles(const Lanes &x) { return !x.target->triple.isGPU(); }
/// Whether the functions of f64 are these bodies. A microcontroller computes f64 in software, where
/// the C library's are smaller.
inline bool inlinesDoubles(const Lanes &x) {
  return hasDoubles(x) && !isFirmware(x.target->triple);
}

// Exponentials.cpp. The sigmoid is for f32 alone.
Lanes exp(Lanes x);
Lanes expm1(Lanes x);
Lanes sigmoid(Lanes x);
Lanes sinh(Lanes x);
Lanes cosh(Lanes x);
Lanes tanh(Lanes x);
Lanes erf(Lanes x);

// Logarithms.cpp
Lanes log(Lanes x);
Lanes log1p(Lanes x);
Lanes asinh(Lanes x);
Lanes acosh(Lanes x);
Lanes atanh(Lanes x);
Lanes pow(Lanes x, Lanes y);

// Trigonometry.cpp
Lanes sin(Lanes x);
Lanes cos(Lanes x);
Lanes tan(Lanes x);
Lanes asin(Lanes x);
Lanes acos(Lanes x);
Lanes atan(Lanes x);
Lanes atan2(Lanes y, Lanes x);

// Floats.cpp
Lanes floor(Lanes x);
Lanes ceil(Lanes x);
Lanes round(Lanes x);
Lanes trunc(Lanes x);
Lanes hypot(Lanes x, Lanes y);
/// The exact remainder, with the sign of x.
Lanes fmod(Lanes x, Lanes y);
/// The power, if `y` is a constant that a few correctly rounded operations can stand for.
std::optional<Lanes> trySimplePower(Lanes x, Lanes y);

// Integers.cpp, by the rules in Functions.def.
Lanes divideIntegers(Lanes x, Lanes y);
Lanes remainderOfIntegers(Lanes x, Lanes y);
Lanes powerOfIntegers(Lanes x, Lanes y);
Lanes shiftLeft(Lanes x, Lanes count);
Lanes shiftRight(Lanes x, Lanes count);

// FixedPoint.cpp. It is (x * y + 2^(width - 2)) >> (width - 1), which is exact and then wraps.
Lanes multiplyFixed(Lanes x, Lanes y);
/// (x * y + 2^(width - 1)) >> width
Lanes multiplyHigh(Lanes x, Lanes y);

// Conversions.cpp. `type` is f16 or bf16, held in an i16.
Lanes widenHalf(Lanes half, ElementType type);
Lanes narrowToHalf(Lanes x, ElementType type);
Lanes convert(Lanes x, ElementType resultType);

/// Adding this to an f32 below 2^22 rounds it to an integer, which lands in the low bits.
inline constexpr double roundingShift = 0x1.8p23;
inline constexpr int mantissaBits = 23;

} // namespace tenon::scalar
