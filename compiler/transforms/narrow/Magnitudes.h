// How large the numbers can get in the arithmetic after a product of bytes, whatever the inputs
// are.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon::narrow {

class Magnitudes {
public:
  /// That of any i32. A value with a smaller one has not wrapped in its last op.
  static constexpr double ofAnyWord = 0x1p31;

  explicit Magnitudes(FuncOp function);

  /// No element is further from 0, rounding errors aside. It is infinite for one that may be NaN.
  double operator()(Value value) const;
  /// `value` stands in for `old`.
  void replace(Value old, Value value) {
    double magnitude = (*this)(old);
    known[value] = magnitude;
    old.replaceAllUsesWith(value);
  }

private:
  double boundMap(MapOp map) const;

  llvm::DenseMap<Value, double> known;
};

} // namespace tenon::narrow
