// What each function should give, from the C library and plain C++, and how far off a kernel is.
#pragma once

#include "test/unit/scalar/Kernels.h"

namespace tenon::test {

/// Holds any element exactly, and has bits to spare for judging f64.
using Number = long double;
static_assert(std::numeric_limits<Number>::digits >= 64);

/// An element's bits, in the low bytes.
using Pattern = uint64_t;
Number decode(Pattern pattern, ElementType type);
/// Rounds to nearest even for floats, and wraps for integers.
Pattern encode(Number number, ElementType type);

/// Whether the function is only approximated, rather than correctly rounded.
bool isApproximate(const Signature &signature);

/// The C library's f64 result, for sweeps that cannot afford `measureError` at every point.
double applyInF64(Function function, double x, double y);

/// One pattern for each operand.
using Case = std::array<Pattern, 3>;

/// The kernel's result for each case.
std::vector<Pattern> runKernel(Kernel kernel, const Signature &signature,
                               llvm::ArrayRef<Case> cases);

/// The error in units in the last place. It is infinite for a wrong NaN, a wrong sign or any
/// mistake in a function that is not approximate.
double measureError(const Signature &signature, const Case &operands, Pattern result);

/// Such as "add_f32(1, 2) gave 4, not 3".
std::string describe(const Signature &signature, const Case &operands, Pattern result);

} // namespace tenon::test
