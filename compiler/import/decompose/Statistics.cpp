// Builds means, norms and positions of extremes from plain reductions.
#include "compiler/import/decompose/Statistics.h"

namespace tenon {

/// Truncates, and cannot overflow: 64-bit elements are divided before they are summed.
static Value meanOfIntegers(GraphBuilder &graph, Value input, Axes axes, const Expr &count) {
  using enum Function;
  ElementType type = elementTypeOf(input),
              wide = type == ElementType::U64 ? type : ElementType::I64;
  Value x = graph.convert(input, wide), divisor = graph.convert(graph.dim(count), wide);
  if (type != wide)
    return graph.convert(graph.div(graph.reduce(Add, x, axes), divisor), type);
  Value rests = graph.reduce(Add, graph.map(Rem, {x, divisor}), axes);
  Value whole =
      graph.add(graph.reduce(Add, graph.div(x, divisor), axes), graph.div(rests, divisor));
  if (type == ElementType::U64)
    return whole;
  // A fraction of the other sign brings the mean one nearer to zero.
  Value fraction = graph.map(Sign, {graph.map(Rem, {rests, divisor})});
  Value opposes = graph.map(Lt, {graph.mul(fraction, graph.map(Sign, {whole})), 0});
  return graph.add(whole, graph.select(opposes, fraction, 0));
}

Value mean(GraphBuilder &graph, Value input, Axes axes) {
  Expr count = 1;
  for (int64_t axis : axes)
    count *= graph.extent(input, axis);
  if (isInteger(elementTypeOf(input)))
    return meanOfIntegers(graph, input, axes, count);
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

Value normalizeLocally(GraphBuilder &graph, Value input, int64_t axis, int64_t size, double bias,
                       double scale, double power) {
  if (size < 1 || axis >= rankOf(input))
    return graph.fail("it needs a window of positive size and an input with a channel axis");
  SmallVector<int64_t> ones(rankOf(input), 1), window = ones;
  window[axis] = size;
  Value x = widen(graph, input);
  Value squares = padAxis(graph, graph.mul(x, x), axis, (size - 1) / 2, size / 2);
  Value sum = graph.pool(Function::Add, squares, window, ones, ones);
  Value base = graph.add(graph.mul(sum, scale), bias);
  return graph.convert(graph.mul(x, graph.map(Function::Pow, {base, -power})),
                       elementTypeOf(input));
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

Value logSumExp(GraphBuilder &graph, Value x, Axes axes) {
  using enum Function;
  // Taking the maximum out avoids overflow, but an infinite one would leave NaN.
  Value shift = graph.reduce(Max, x, axes);
  shift = graph.select(graph.map(IsInf, {shift}), 0, shift);
  Value sum = graph.reduce(Add, graph.map(Exp, {graph.sub(x, shift)}), axes);
  return graph.add(graph.map(Log, {sum}), shift);
}

Value logAddExp(GraphBuilder &graph, Value a, Value b) {
  using enum Function;
  Value larger = graph.map(Max, {a, b});
  Value gap = graph.select(graph.map(IsInf, {larger}), INFINITY, graph.map(Abs, {graph.sub(a, b)}));
  return graph.add(larger, graph.map(Log1p, {graph.map(Exp, {graph.map(Neg, {gap})})}));
}

} // namespace tenon
