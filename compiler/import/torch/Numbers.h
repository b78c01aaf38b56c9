// Python's numbers, as a program computes them from extents and from the items of tensors.
#pragma once

#include "compiler/dialect/GraphBuilder.h"

namespace tenon::torch {

/// A formula over the dimensions where there is one, and otherwise a tensor of rank 0.
struct Number {
  Number() = default;
  Number(const Expr &formula, bool isTruth = false) : formula(formula), isTruth(isTruth) {}
  Number(Value value) : value(value) {}

  explicit operator bool() const { return formula || value; }
  ElementType getType() const;
  Value toTensor(GraphBuilder &graph) const;

  Value value;
  /// A truth holds where its formula is not negative.
  std::optional<Expr> formula;
  bool isTruth = false;
};

/// The function that Python, PyTorch or SymPy calls `name`. Null if there is no such function.
Number applyFunction(GraphBuilder &graph, StringRef name, ArrayRef<Number> operands);

/// What the names in a formula stand for; null for one that is unknown.
struct Vocabulary {
  llvm::function_ref<Number(StringRef name)> findSymbol;
  /// `path` has the keys that lead to an input. Without an axis it is the input's own value.
  llvm::function_ref<Number(ArrayRef<StringRef> path, std::optional<int64_t> axis)> findInput;
};

/// The value of an expression of Python or of SymPy's srepr. Null if any of it is unknown.
Number evaluateFormula(GraphBuilder &graph, StringRef text, const Vocabulary &vocabulary);

/// The name in a formula that is nothing but a symbol; otherwise empty.
StringRef matchSymbol(StringRef text);

/// Makes a call fail unless `truth` holds.
void demand(GraphBuilder &graph, const Number &truth, const Twine &message);

} // namespace tenon::torch
