// The gradients of reductions, running sums, softmax and normalization.
#include "compiler/autodiff/rules/Rules.h"
#include "compiler/dialect/Algorithms.h"
#include "compiler/dialect/IndexMaps.h"

namespace tenon::autodiff {

using enum Function;

Value attains(GraphBuilder &graph, Value x, Value extreme) {
  Value isEqual = graph.map(Eq, {x, extreme});
  return graph.map(Or, {isEqual, graph.map(IsNan, {x})});
}

Factors Factors::of(GraphBuilder &graph, Value x) {
  Value isZero = graph.map(Eq, {x, 0});
  return {graph.select(isZero, 1, x), graph.convert(isZero, ElementType::I64),
          graph.select(isZero, x, 0)};
}

Value Factors::without(GraphBuilder &graph, Value x) const {
  Factors own = of(graph, x);
  Value otherZeros = graph.sub(zeroCount, own.zeroCount);
  Value rest = graph.div(nonzeroProduct, own.nonzeroProduct);
  // With one other zero the result is 0, but has a slope.
  Value sloped = graph.select(graph.map(Eq, {otherZeros, 1}),
                              graph.mul(graph.sub(zeroSum, own.zeroSum), rest), 0);
  return graph.select(graph.map(Gt, {otherZeros, 0}), graph.map(Surrogate, {0, sloped}), rest);
}

Value differentiateReduction(GraphBuilder &graph, Function function, Value input, Value result,
                             Axes axes, Value adjoint) {
  if (function == Add)
    return graph.broadcast(adjoint, shapeOf(input));
  if (function == Mul) {
    Factors each = Factors::of(graph, input);
    Factors all{graph.reduce(Mul, each.nonzeroProduct, axes),
                graph.reduce(Add, each.zeroCount, axes), graph.reduce(Add, each.zeroSum, axes)};
    return graph.mul(adjoint, all.without(graph, input));
  }
  // Ties share evenly, as in torch.amax.
  ElementType type = elementTypeOf(input);
  Value isExtreme = attains(graph, input, result);
  Value count = graph.reduce(Add, graph.convert(isExtreme, getComputeType(type)), axes);
  return graph.select(isExtreme, graph.convert(graph.div(adjoint, count), type), 0);
}

namespace {

void differentiateReduce(ReduceOp op, Value adjoint, Sweep &sweep) {
  sweep.add(op.getInput(), [&] {
    return differentiateReduction(sweep.graph, op.getFunction(), op.getInput(), op, op.getAxes(),
                                  adjoint);
  });
}

/// Each element went into the sums from its own on. Other scans have been decomposed.
void differentiateScan(ScanOp op, Value adjoint, Sweep &sweep) {
  assert(isRunningSum(op));
  sweep.add(op.getInput(), [&] {
    return scanAxis(sweep.graph, Add, adjoint, int64_t(op.getAxis()), op.getExclusive(),
                    !op.getReversed());
  });
}

void differentiateSoftmax(SoftmaxOp op, Value adjoint, Sweep &sweep) {
  GraphBuilder &graph = sweep.graph;
  auto sum = [&](Value x) { return graph.reduce(Add, x, int64_t(op.getAxis())); };
  Value y = widen(graph, op), g = widen(graph, adjoint), result;
  if (op.getLog()) {
    Value total = sum(g);
    result = graph.sub(g, graph.mul(graph.map(Exp, {y}), total));
  } else {
    result = graph.mul(y, graph.sub(g, sum(graph.mul(g, y))));
  }
  sweep.add(op.getInput(), graph.convert(result, elementTypeOf(op)));
}

/// With y the result: (g - mean(g) - y * mean(g * y)) / deviation.
void differentiateNormalize(NormalizeOp op, Value adjoint, Sweep &sweep) {
  GraphBuilder &graph = sweep.graph;
  Value x = widen(graph, op.getInput()), y = widen(graph, op), g = widen(graph, adjoint);
  Value count =
      graph.convert(graph.dim(product(permute(shapeOf(op), op.getAxes()))), elementTypeOf(x));
  auto mean = [&](Value terms) { return graph.div(graph.reduce(Add, terms, op.getAxes()), count); };
  if (op.getCentered())
    x = graph.sub(x, mean(x));
  Value variance = graph.add(mean(graph.mul(x, x)), op.getEpsilon().convertToDouble());
  Value scale = graph.div(1, graph.map(Sqrt, {variance}));
  Value result = graph.sub(g, graph.mul(y, mean(graph.mul(g, y))));
  if (op.getCentered())
    result = graph.sub(result, mean(g));
  sweep.add(op.getInput(), graph.convert(graph.mul(result, scale), elementTypeOf(op)));
}

constexpr Rule rules[] = {rule<ReduceOp, differentiateReduce>, rule<ScanOp, differentiateScan>,
                          rule<SoftmaxOp, differentiateSoftmax>,
                          rule<NormalizeOp, differentiateNormalize>};

} // namespace

const ArrayRef<Rule> reductionRules = rules;

} // namespace tenon::autodiff
