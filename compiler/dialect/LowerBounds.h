// What requirements tell of each symbol, and the shorter extents that follow from that.
#pragma once

#include "compiler/dialect/Expr.h"

#include "llvm/ADT/StringMap.h"

namespace tenon {

class LowerBounds {
public:
  /// Takes it as a fact that `condition` is not negative.
  void assume(const Expr &condition);
  /// An expression with fewer atoms that has the same value given the facts, or else `expr`.
  Expr shorten(const Expr &expr) const;

private:
  llvm::StringMap<int64_t> least;
};

} // namespace tenon
