// The elementwise functions on numbers that are expressions over symbols.
#pragma once

#include "compiler/dialect/Expr.h"
#include "compiler/dialect/Functions.h"

namespace tenon::reference {

/// A bool (0 or 1), an integer or a float. Exporters compute sizes in i32 and f32, so values that
/// depend on symbols are taken to be small enough for those types to hold exactly.
struct SymbolicNumber {
  Expr numerator;
  /// Positive, and 1 but for floats. Where it is no power of two the float has been rounded, though
  /// never across an integer.
  int64_t denominator = 1;

  /// Only floats of few digits, by which an extent can be scaled without rounding.
  static std::optional<SymbolicNumber> fromFloat(double value);
};

/// The result, if it can be expressed. `type` is that of the last operand.
std::optional<SymbolicNumber> applySymbolically(Function function,
                                                llvm::ArrayRef<SymbolicNumber> operands,
                                                ElementType type, ElementType resultType);

} // namespace tenon::reference
