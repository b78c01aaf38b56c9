// Multiplication in fixed point.
#pragma once

#include "compiler/codegen/math/Lanes.h"

namespace tenon::scalar {

/// (x * y + 2^(width - 2)) >> (width - 1), which is exact and then wraps.
Lanes multiplyFixed(Lanes x, Lanes y);

} // namespace tenon::scalar
