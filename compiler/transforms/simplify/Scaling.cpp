// Makes scales and shifts by constants cheaper, and folds batch normalization into weights.
//
// These are the rules that change rounding. Dividing by way of a rounded reciprocal is off by at
// most 1.5 ULP; merged constants and scaled weights round once in a new place instead of the old.
// So the rules leave alone f16 and bf16, constants extreme enough to overflow or to absorb their
// operand, and results whose last bit can matter; see Sensitivity.h.
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/reference/Evaluator.h"
#include "compiler/transforms/simplify/Rules.h"

#include <cmath>

namespace tenon::simplify {
namespace {

using enum Function;

constexpr double maxScale = 0x1p24;
/// Models round to an integer by adding and subtracting 2^23 or so, which must not cancel.
constexpr double maxShift = 0x1p12;

bool mayRoundDifferently(Value value, Sensitivity &sensitivity,
                         unsigned hazards = Sensitivity::Step) {
  return (elementTypeOf(value) == ElementType::F32 || elementTypeOf(value) == ElementType::F64) &&
         !sensitivity.meets(value, hazards);
}

/// Whether `value` is a constant, perhaps broadcast, whose magnitudes are all in a range.
bool isConstantWithin(Value value, double lowest, double highest) {
  value = peelBroadcast(value);
  if (!isConstantView(value) || countElements(value) > countElements(stripViews(value)))
    return false;
  std::optional<HostTensor> tensor = llvm::expectedToOptional(evaluateViews(value));
  return tensor && llvm::all_of(llvm::seq(tensor->getElementCount()), [&](int64_t position) {
           double magnitude = std::abs(tensor->getDouble(position));
           return magnitude >= lowest && magnitude <= highest;
         });
}

/// `function(x, constant)`, where the constant is of a size that is safe to move.
struct Step {
  Value x, constant;

  explicit operator bool() const { return !!x; }
};

Step matchStep(Value value, Function function) {
  MapOp map = matchMap(value, function);
  if (!map)
    return {};
  double limit = !isFloat(elementTypeOf(map)) ? INFINITY : function == Mul ? maxScale : maxShift;
  Value x = map.getInputs()[0], constant = map.getInputs()[1];
  return !isConstantView(x) && isConstantWithin(constant, 0, limit) ? Step{x, constant} : Step();
}

/// Two steps in a row that can be combined into a constant no larger than one of theirs.
std::optional<std::pair<Step, Step>> matchSteps(MapOp map, Function first, Function second,
                                                Sensitivity &sensitivity) {
  if (map.getFunction() != second || !matchMap(map.getInputs()[0], first) ||
      !map.getInputs()[0].hasOneUse())
    return std::nullopt;
  Step outer = matchStep(map, second), inner = matchStep(map.getInputs()[0], first);
  if (!outer || !inner || !(isInteger(elementTypeOf(map)) || mayRoundDifferently(map, sensitivity)))
    return std::nullopt;
  auto covers = [](Value a, Value b) {
    return llvm::all_of_zip(shapeOf(peelBroadcast(a)), shapeOf(peelBroadcast(b)),
                            [](const Expr &x, const Expr &y) { return x == y || y == 1; });
  };
  if (!covers(inner.constant, outer.constant) && !covers(outer.constant, inner.constant))
    return std::nullopt;
  return std::pair(inner, outer);
}

/// Layout stores a matrix once for a head and its embeddings, and for the passes of a gradient, if
/// it finds the same numbers. A scale after so long a sum costs next to nothing.
bool mayBeShared(Operation *contraction, int64_t elements) {
  constexpr int64_t minTableElements = 1 << 22, minElements = 1 << 16;
  return elements >= minElements && !isOnGpu(contraction) &&
         ((isa<MatMulOp>(contraction) && elements >= minTableElements) ||
          findFunction(contraction->getParentOfType<ModuleOp>(), Role::Backward));
}

/// Whether scaling the columns of a contraction's weights can stand in for scaling its result.
bool canScaleWeights(Value contraction, Value scale) {
  if (!isContraction(contraction) || !contraction.hasOneUse() ||
      product(shapeOf(peelBroadcast(scale)).drop_back()) != 1)
    return false;
  // Weights that something else uses would be stored twice.
  Value operand = contraction.getDefiningOp()->getOperand(1), weights = peelBroadcast(operand);
  if (elementTypeOf(weights) != elementTypeOf(contraction))
    return false;
  for (Value view = operand; view.hasOneUse(); view = view.getDefiningOp()->getOperand(0)) {
    if (view.getDefiningOp<ConstantOp>())
      return countElements(weights) && countElements(weights) <= countElements(view) &&
             shapeOf(weights).back() == shapeOf(operand).back() &&
             !mayBeShared(contraction.getDefiningOp(), *countElements(weights));
    if (!view.getDefiningOp<View>())
      break;
  }
  return false;
}

/// Whether a scale applied to `x` would be merged into something that is done anyway.
bool absorbsScale(Value x, Value scale) {
  return canScaleWeights(x, scale) || (x.hasOneUse() && matchStep(x, Mul));
}

/// Exact. Sums are the only shifts that the other rules know.
Value subtractByAdding(MapOp map, GraphBuilder &graph) {
  if (map.getFunction() != Sub || !map.getInputs()[0].getDefiningOp())
    return {};
  Value x = map.getInputs()[0];
  bool followsStep = isContraction(x) || matchStep(x, Add) || matchStep(x, Mul);
  Step step = followsStep ? matchStep(map, Sub) : Step();
  return step ? graph.add(x, graph.map(Neg, {step.constant})) : Value();
}

Value divideByMultiplying(MapOp map, GraphBuilder &graph, Sensitivity &sensitivity) {
  if (map.getFunction() != Div || !isFloat(elementTypeOf(map)))
    return {};
  Value x = map.getInputs()[0], divisor = map.getInputs()[1];
  if (!isConstantWithin(divisor, 1 / maxScale, maxScale))
    return {};
  std::optional<double> number = matchNumber(divisor);
  int exponent = 0;
  bool isExact =
      number && std::abs(std::frexp(*number, &exponent)) == 0.5 && std::abs(exponent) < 14;
  Step shift = matchStep(x, Add);
  // Weights round the result anew in any case, but a plain quotient is often exact, as a mean of
  // equal values is.
  bool isAllowed =
      isExact ||
      (canScaleWeights(shift ? shift.x : x, divisor)
           ? mayRoundDifferently(map, sensitivity)
           : number && elementTypeOf(map) == ElementType::F32 &&
                 mayRoundDifferently(map, sensitivity, Sensitivity::Step | Sensitivity::Exposure));
  return isAllowed ? graph.mul(x, graph.div(1, divisor)) : Value();
}

/// Exact, but for the rounding of pow itself. The two differ at -0 and -infinity.
Value powerAsSquareRoot(MapOp map, GraphBuilder &graph) {
  if (map.getFunction() != Pow || matchNumber(map.getInputs()[1]) != 0.5)
    return {};
  Value x = map.getInputs()[0];
  return graph.select(graph.map(Eq, {x, -INFINITY}), INFINITY,
                      graph.map(Abs, {graph.map(Sqrt, {x})}));
}

/// (x + a) + b is x + (a + b), and likewise for products.
Value mergeSteps(MapOp map, GraphBuilder &graph, Sensitivity &sensitivity) {
  Function function = map.getFunction();
  auto steps = function == Add || function == Mul ? matchSteps(map, function, function, sensitivity)
                                                  : std::nullopt;
  if (!steps)
    return {};
  auto [inner, outer] = *steps;
  // A product of tiny scales could underflow.
  if (function == Mul && isFloat(elementTypeOf(map)) &&
      !isConstantWithin(inner.constant, 1 / maxScale, maxScale) &&
      !isConstantWithin(outer.constant, 1 / maxScale, maxScale))
    return {};
  return graph.map(function, {inner.x, graph.map(function, {inner.constant, outer.constant})});
}

/// (x + a) * b is x * b + a * b.
Value scaleBeforeShifting(MapOp map, GraphBuilder &graph, Sensitivity &sensitivity) {
  auto steps = matchSteps(map, Add, Mul, sensitivity);
  if (!steps || !absorbsScale(steps->first.x, steps->second.constant))
    return {};
  auto [shift, scale] = *steps;
  return graph.add(graph.mul(shift.x, scale.constant), graph.mul(shift.constant, scale.constant));
}

Value scaleWeights(MapOp map, GraphBuilder &graph, Sensitivity &sensitivity) {
  if (map.getFunction() != Mul || !canScaleWeights(map.getInputs()[0], map.getInputs()[1]))
    return {};
  Step scale = matchStep(map, Mul);
  if (!scale || !mayRoundDifferently(map, sensitivity))
    return {};
  Operation *contraction = scale.x.getDefiningOp();
  Value weights = graph.mul(contraction->getOperand(1), peelBroadcast(scale.constant));
  return cloneWith(graph.getOpBuilder(), contraction, {contraction->getOperand(0), weights},
                   shapeOf(map))
      ->getResult(0);
}

/// A state would be scaled anew in every call, and all of it, so the other factor takes its scale.
Value spareState(MatMulOp matmul, GraphBuilder &graph, Sensitivity &sensitivity) {
  MapOp scaled = matchMap(matmul.getRhs(), Mul);
  if (!scaled || !isCache(scaled.getInputs()[0]))
    return {};
  std::optional<double> scale = matchNumber(scaled.getInputs()[1]);
  if (!scale || !isConstantWithin(scaled.getInputs()[1], 1 / maxScale, maxScale) ||
      !mayRoundDifferently(matmul, sensitivity))
    return {};
  return graph.matmul(graph.mul(matmul.getLhs(), *scale), scaled.getInputs()[0]);
}

} // namespace

void addScalingRules(Rules &rules, Sensitivity &sensitivity) {
  auto addInexact = [&]<typename Op>(Value (*rule)(Op, GraphBuilder &, Sensitivity &)) {
    rules.add([rule, &sensitivity](Operation *op, GraphBuilder &graph) {
      return isa<Op>(op) ? rule(cast<Op>(op), graph, sensitivity) : Value();
    });
  };
  rules.add(subtractByAdding, powerAsSquareRoot);
  for (auto *rule : {divideByMultiplying, mergeSteps, scaleBeforeShifting, scaleWeights})
    addInexact(rule);
  addInexact(spareState);
}

} // namespace tenon::simplify
