// The one guess at dynamic extents, which every cost model and every report goes by.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon {

class Estimator {
public:
  /// For a symbol that tenon.typical lacks.
  static constexpr int64_t defaultExtent = 128;

  Estimator() = default;
  /// Goes by the module around `op`.
  explicit Estimator(Operation *op);

  int64_t operator()(const Expr &expr) const;

private:
  mlir::DictionaryAttr typical;
};

inline int64_t estimate(const Expr &expr, Operation *op) {
  return expr.isConstant() ? expr.getConstantTerm() : Estimator(op)(expr);
}
inline int64_t estimateElements(Value value) {
  return estimate(elementCountOf(value), value.getParentBlock()->getParentOp());
}

/// Records the usual value of a symbol in the module around `op`.
void setTypical(Operation *op, StringRef symbol, int64_t value);

/// Guesses at each dimension of a model that has no usual value yet. A length starts at
/// `defaultExtent`, and doubles until strides leave enough of it, or for a stream any. A batch
/// starts at 1, and doubles until the largest product has enough rows.
void guessTypicalDims(FuncOp model);

} // namespace tenon
