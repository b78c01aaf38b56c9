// The elementwise functions on numbers that are expressions over symbols.
#pragma once

#include "compiler/dialect/Expr.h"
#include "compiler/dialect/Functions.h"

namespace tenon::reference {

/// Exporters compute extents in i32 and f32, and divide by them. An expression has the value that
/// the graph computes only while those types hold it, and while it divides by no zero.
struct Premise {
  Expr value;
  std::optional<int64_t> low, high;
  /// What is wrong if `value`, which is "{0}", lies outside those.
  llvm::StringRef fault;

  /// None of these is negative where the premise holds.
  Shape getConditions() const;
  bool operator==(const Premise &) const = default;
};

/// A bool (0 or 1), an integer or a float.
struct SymbolicNumber {
  Expr numerator;
  /// Positive, and 1 but for floats. Where it is no power of two the float has been rounded, though
  /// never across an integer.
  int64_t denominator = 1;
  std::vector<Premise> premises = {};

  /// Only floats of few digits, by which an extent can be scaled without rounding.
  static std::optional<SymbolicNumber> fromFloat(double value);
};

/// The result, if it can be expressed, which is more often if it `mayHavePremises`. `type` is that
/// of the last operand.
std::optional<SymbolicNumber> applySymbolically(Function function,
                                                llvm::ArrayRef<SymbolicNumber> operands,
                                                ElementType type, ElementType resultType,
                                                bool mayHavePremises);

} // namespace tenon::reference
