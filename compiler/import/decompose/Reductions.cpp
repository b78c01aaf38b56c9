// Builds means, norms and positions of extremes from plain reductions.
#include "compiler/import/decompose/Reductions.h"

namespace tenon {

Value mean(GraphBuilder &graph, Value input, Axes axes) {
  Expr count = 1;
  for (int64_t axis : axes)
    count *= graph.extent(input, axis);
  Value sum = graph.reduce(Function::Add, widen(graph, input), axes);
  Value divisor = count.isConstant()
                      ? graph.scalar(elementTypeOf(sum), double(count.getConstantTerm()))
                      : graph.convert(graph.dim(count), elementTypeOf(sum));
  return graph.convert(graph.div(sum, divisor), elementTypeOf(input));
}

Value pNorm(GraphBuilder &graph, Value input, int64_t p, llvm::function_ref<Value(Value)> sum) {
  if (p < 1)
    return graph.fail("p is {0} but must be positive", p);
  Value x = widen(graph, input), norm;
  if (p == 2) {
    norm = graph.map(Function::Sqrt, {sum(graph.mul(x, x))});
  } else if (x = graph.map(Function::Abs, {x}); p == 1) {
    norm = sum(x);
  } else {
    Value total = sum(graph.map(Function::Pow, {x, double(p)}));
    norm = graph.map(Function::Pow, {total, 1 / double(p)});
  }
  return graph.convert(norm, elementTypeOf(input));
}

Value findExtreme(GraphBuilder &graph, Function extreme, Value input, int64_t axis, bool last) {
  Expr length = graph.extent(input, axis);
  graph.require(length - 1, "axis " + Twine(axis) + " is empty, and so has no extreme");
  Value isExtreme = graph.map(Function::Eq, {input, graph.reduce(extreme, input, axis)});
  if (isFloat(elementTypeOf(input)))
    isExtreme = graph.map(Function::Or, {isExtreme, graph.map(Function::IsNan, {input})});
  // Narrow positions fill a vector register twice as well.
  ElementType type = provablyLess(length, INT32_MAX) ? ElementType::I32 : ElementType::I64;
  Value positions = graph.convert(graph.iota(shapeOf(input), axis), type);
  Value loser = graph.convert(graph.dim(last ? 0 : length - 1), type);
  Value candidates = graph.select(isExtreme, positions, loser);
  return graph.convert(graph.reduce(last ? Function::Max : Function::Min, candidates, axis),
                       ElementType::I64);
}

} // namespace tenon
