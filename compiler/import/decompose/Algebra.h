// Elementwise formulas, written with C++'s operators.
#pragma once

#include "compiler/dialect/Compounds.h"

namespace tenon::algebra {

/// A tensor or a number in a formula. A number takes the type of the tensors beside it.
struct Array {
  Array(double number) : operand(number) {}
  Array(GraphBuilder &graph, Value value) : graph(&graph), operand(value) {}

  /// The tensor.
  Value operator*() const { return operand.value; }
  ElementType getType() const { return elementTypeOf(operand.value); }
  Array as(ElementType type) const { return {*graph, graph->convert(operand.value, type)}; }

  GraphBuilder *graph = nullptr;
  GraphBuilder::Operand operand;
};

/// At least one of the operands is a tensor.
template <typename... Arrays>
Array of(Function function, const Arrays &...operands) {
  GraphBuilder *graph = nullptr;
  ((graph = graph ? graph : Array(operands).graph), ...);
  return {*graph, graph->map(function, {Array(operands).operand...})};
}

inline Array operator+(Array a, Array b) { return of(Function::Add, a, b); }
inline Array operator-(Array a, Array b) { return of(Function::Sub, a, b); }
inline Array operator*(Array a, Array b) { return of(Function::Mul, a, b); }
inline Array operator/(Array a, Array b) { return of(Function::Div, a, b); }
inline Array operator-(Array a) { return of(Function::Neg, a); }
inline Array operator<(Array a, Array b) { return of(Function::Lt, a, b); }
inline Array operator<=(Array a, Array b) { return of(Function::Le, a, b); }
inline Array operator>(Array a, Array b) { return of(Function::Gt, a, b); }
inline Array operator>=(Array a, Array b) { return of(Function::Ge, a, b); }
inline Array operator==(Array a, Array b) { return of(Function::Eq, a, b); }
inline Array operator!=(Array a, Array b) { return of(Function::Ne, a, b); }
inline Array operator&(Array a, Array b) { return of(Function::And, a, b); }
inline Array operator|(Array a, Array b) { return of(Function::Or, a, b); }
inline Array operator~(Array a) { return of(Function::Not, a); }

inline Array where(Array condition, Array a, Array b) {
  // Two numbers would have no type to take.
  assert(a.graph || b.graph);
  return of(Function::Select, condition, a, b);
}
/// `value`, with the gradient of `smooth`.
inline Array withGradientOf(Array value, Array smooth) {
  return getInfo(Function::Surrogate).accepts(value.getType())
             ? of(Function::Surrogate, value, smooth)
             : value;
}
inline Array detach(Array x) { return {*x.graph, x.graph->detach(*x)}; }
inline Array conjugate(Array x) { return isComplex(x.getType()) ? of(Function::Conj, x) : x; }
/// For any type.
inline Array isNan(Array x) { return isFloat(x.getType()) ? of(Function::IsNan, x) : x != x; }
/// As with tenon.reduce, the axes remain.
inline Array reduce(Function function, Array x, Axes axes) {
  return {*x.graph, x.graph->reduce(function, *x, axes)};
}

} // namespace tenon::algebra
