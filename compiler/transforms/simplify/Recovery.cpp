// Recognizes softmax, log-softmax, layer norm and RMS norm in the forms that exporters spell out.
// Only forms with the op's own special values count: exp(x) / sum(exp(x)) overflows where softmax
// does not, and log(softmax(x)) underflows where log-softmax does not.
#include "compiler/transforms/simplify/Rules.h"

namespace tenon::simplify {
namespace {

using enum Function;

/// Between a reduction and its broadcast, a model may drop the reduced axes and put them back.
/// Every step there keeps the order of elements, so it is enough that `linesUp` checks the end.
Value skipReshapes(Value value) {
  while (auto reshape = value ? value.getDefiningOp<ReshapeOp>() : nullptr)
    value = reshape.getInput();
  return value;
}

bool linesUp(Value broadcast, ReduceOp reduce) {
  return reduce && shapeOf(peelBroadcast(broadcast)) == shapeOf(reduce);
}

/// The matchers below take and give null for "no match", so that they can be nested.
Value matchUnary(Value value, Function function) {
  MapOp map = matchMap(skipReshapes(value), function);
  return map ? map.getInputs()[0] : Value();
}

/// The x of `function(x, number)`.
Value matchWithNumber(Value value, Function function, double number) {
  MapOp map = matchMap(skipReshapes(value), function);
  return map && matchNumber(map.getInputs()[1]) == number ? map.getInputs()[0] : Value();
}

Value matchReciprocal(Value value) {
  MapOp map = matchMap(skipReshapes(value), Div);
  return map && matchNumber(map.getInputs()[0]) == 1 ? map.getInputs()[1] : Value();
}

Value matchSquareRoot(Value value) {
  Value operand = matchUnary(value, Sqrt);
  return operand ? operand : matchWithNumber(value, Pow, 0.5);
}

ReduceOp matchReduce(Value value, Function function) {
  auto reduce = value ? skipReshapes(value).getDefiningOp<ReduceOp>() : nullptr;
  return reduce && reduce.getFunction() == function ? reduce : nullptr;
}

bool isCount(Value value, const Expr &count) {
  if (count.isConstant())
    return matchNumber(value) == double(count.getConstantTerm());
  Value integer = matchUnary(stripViews(value), Cast);
  auto dims = integer ? stripViews(integer).getDefiningOp<DimsOp>() : nullptr;
  return dims && dims.getValues() == ShapeRef(count);
}

bool isReciprocalOfCount(Value value, const Expr &count) {
  HostTensor reciprocal(elementTypeOf(value), {});
  reciprocal.set(0, 1 / double(count.getConstantTerm()));
  return count.isConstant() && matchNumber(value) == reciprocal.getDouble(0);
}

/// The sum that `value` is the mean of.
ReduceOp matchMean(Value value) {
  auto map = value ? skipReshapes(value).getDefiningOp<MapOp>() : nullptr;
  ReduceOp sum = map ? matchReduce(map.getInputs()[0], Add) : nullptr;
  if (!sum)
    return nullptr;
  Expr count = product(permute(shapeOf(sum.getInput()), sum.getAxes()));
  bool isMean = map.getFunction() == Div
                    ? isCount(map.getInputs()[1], count)
                    : map.getFunction() == Mul && isReciprocalOfCount(map.getInputs()[1], count);
  return isMean ? sum : nullptr;
}

/// The x of `x - statistic(x)`, where `matchStatistic` finds a reduction over `axes`.
Value matchShifted(Value value, Axes axes, llvm::function_ref<ReduceOp(Value)> matchStatistic) {
  MapOp difference = matchMap(value, Sub);
  if (!difference)
    return {};
  Value x = difference.getInputs()[0], shift = difference.getInputs()[1];
  ReduceOp reduce = matchStatistic(peelBroadcast(shift));
  return linesUp(shift, reduce) && reduce.getInput() == x && reduce.getAxes() == axes ? x : Value();
}

/// Softmax does not change with its shift, so it does not matter where that one's gradient goes.
Value skipSurrogate(Value value) {
  Value operand = matchUnary(value, Surrogate);
  return operand ? operand : value;
}

/// The x of `exp(x - max(x))`, if that is what `sum` adds up along one axis.
Value matchSoftmaxInput(ReduceOp sum) {
  MapOp exponential = matchMap(sum.getInput(), Exp);
  if (!exponential || sum.getAxes().size() != 1)
    return {};
  return matchShifted(exponential.getInputs()[0], sum.getAxes(),
                      [](Value value) { return matchReduce(skipSurrogate(value), Max); });
}

/// `x` times or over a broadcast value.
struct Scaled {
  Value x, broadcast;
  bool isQuotient;

  Value getDivisor() const {
    return isQuotient ? peelBroadcast(broadcast) : matchReciprocal(peelBroadcast(broadcast));
  }
};

SmallVector<Scaled, 2> matchScaled(MapOp map) {
  ValueRange inputs = map.getInputs();
  if (isFloat(elementTypeOf(map)) && map.getFunction() == Div)
    return {{inputs[0], inputs[1], true}};
  if (isFloat(elementTypeOf(map)) && map.getFunction() == Mul)
    return {{inputs[0], inputs[1], false}, {inputs[1], inputs[0], false}};
  return {};
}

Value recoverSoftmax(MapOp map, GraphBuilder &graph) {
  for (const Scaled &scaled : matchScaled(map)) {
    ReduceOp sum = matchReduce(scaled.getDivisor(), Add);
    if (!linesUp(scaled.broadcast, sum) || sum.getInput() != scaled.x)
      continue;
    if (Value input = matchSoftmaxInput(sum))
      return graph.softmax(input, sum.getAxes()[0]);
  }
  return {};
}

Value recoverLogSoftmax(MapOp map, GraphBuilder &graph) {
  if (map.getFunction() != Sub)
    return {};
  Value shifted = map.getInputs()[0], logarithm = map.getInputs()[1];
  ReduceOp sum = matchReduce(matchUnary(peelBroadcast(logarithm), Log), Add);
  if (!linesUp(logarithm, sum) || matchUnary(sum.getInput(), Exp) != shifted)
    return {};
  Value input = matchSoftmaxInput(sum);
  return input ? graph.softmax(input, sum.getAxes()[0], /*log=*/true) : Value();
}

Value recoverNormalize(MapOp map, GraphBuilder &graph) {
  for (const Scaled &scaled : matchScaled(map)) {
    Value variance = matchSquareRoot(scaled.getDivisor());
    if (!variance && !scaled.isQuotient)
      variance = matchWithNumber(peelBroadcast(scaled.broadcast), Pow, -0.5);
    double epsilon = 0;
    if (MapOp sum = matchMap(skipReshapes(variance), Add))
      if (std::optional<double> number = matchNumber(sum.getInputs()[1]))
        std::tie(variance, epsilon) = std::pair(sum.getInputs()[0], *number);

    ReduceOp sum = matchMean(variance);
    MapOp square = linesUp(scaled.broadcast, sum) ? matchMap(sum.getInput(), Mul) : nullptr;
    if (!square || llvm::count(square.getInputs(), scaled.x) != 2)
      continue;
    Value uncentered = matchShifted(scaled.x, sum.getAxes(), matchMean);
    return graph.normalize(uncentered ? uncentered : scaled.x, sum.getAxes(), epsilon,
                           /*centered=*/!!uncentered);
  }
  return {};
}

} // namespace

void addRecoveryRules(Rules &rules) {
  rules.add(recoverSoftmax, recoverLogSoftmax, recoverNormalize);
}

} // namespace tenon::simplify
