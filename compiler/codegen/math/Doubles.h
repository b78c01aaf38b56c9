// What lets one formula serve f32 and f64, and the pairs of f64 that `pow` works in.
#pragma once

#include "compiler/codegen/math/DoubleCoefficients.h"
#include "compiler/codegen/math/Math.h"

namespace tenon::scalar {

inline bool isDouble(const Lanes &x) { return x.getWidth() == 64; }

using Coefficients = llvm::ArrayRef<double>;

/// The one that suits the type of `x`.
template <typename T = double>
T byWidth(const Lanes &x, std::type_identity_t<T> ofFloat, std::type_identity_t<T> ofDouble) {
  return isDouble(x) ? ofDouble : ofFloat;
}

/// These take floats, or their bits.
inline int getMantissaBits(const Lanes &x) { return byWidth<int>(x, mantissaBits, 52); }
inline int getExponentBias(const Lanes &x) { return byWidth<int>(x, 127, 1023); }
inline double getRoundingShift(const Lanes &x) { return byWidth(x, roundingShift, 0x1.8p52); }

/// A number with twice the digits. `low` is far smaller than `high`.
struct Pair {
  Lanes high, low;
};

/// The exact sum, where `large` is 0 or has no lower exponent than `small`.
inline Pair addExactly(Lanes large, Lanes small) {
  Lanes sum = large + small;
  return {sum, small - (sum - large)};
}

/// In Exponentials.cpp. Before its last rounding it is within a quarter of a place.
Lanes exp(const Pair &x);

} // namespace tenon::scalar
