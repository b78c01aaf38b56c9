// Each element has one block of Threefry, whose counter is its position, and takes a fixed number
// of steps: nothing is rejected and drawn again.
#include "compiler/import/decompose/Distributions.h"

#include "compiler/import/decompose/Algorithms.h"
#include "compiler/import/decompose/Generators.h"
#include "compiler/import/decompose/Statistics.h"

#include "llvm/ADT/APFloat.h"

#include <numbers>

namespace tenon {
namespace {

using enum Function;
using enum ElementType;

Words<2> drawBits(GraphBuilder &graph, Value key, ShapeRef shape) {
  Value positions = numberElements(graph, shape);
  if (provablyLessEqual(product(shape), UINT32_MAX))
    return threefry(graph, key, {graph.convert(positions, U32), graph.splat(U32, shape, 0)});
  return threefry(graph, key, splitWords(graph, positions));
}

/// The top `count` bits of a word, as a float. Vector units convert signed integers fastest.
Value takeBits(GraphBuilder &graph, Value word, int count, ElementType type) {
  return graph.convert(graph.convert(graph.map(Shr, {word, 32 - count}), I32), type);
}

/// Multiples of 2^-24, or for f64 of 2^-53, from 0 up to 1. No step rounds.
Value drawFraction(GraphBuilder &graph, Value key, ElementType type, ShapeRef shape) {
  auto [first, second] = drawBits(graph, key, shape);
  Value coarse = graph.mul(takeBits(graph, first, 24, type), 0x1p-24);
  return type == F64 ? graph.add(coarse, graph.mul(takeBits(graph, second, 29, F64), 0x1p-53))
                     : coarse;
}

/// Above 0, where it is as fine as 31 bits allow. In f32 it may round up to 1.
Value toPositiveFraction(GraphBuilder &graph, Value word, ElementType type) {
  return graph.add(graph.mul(takeBits(graph, word, 31, type), 0x1p-31), 0x1p-32);
}

bool checkFloat(GraphBuilder &graph, ElementType type, StringRef what) {
  if (!isFloat(type))
    graph.fail("{0} must be floats, not {1}", what, getName(type));
  return !graph.hasFailed();
}

/// The least number of `type` that is at least `value`, or with `isBelow` the greatest that is
/// less.
double findNeighbour(ElementType type, double value, bool isBelow) {
  using llvm::APFloat;
  APFloat number(value);
  bool isRounded = false;
  number.convert(type == F16    ? APFloat::IEEEhalf()
                 : type == BF16 ? APFloat::BFloat()
                 : type == F32  ? APFloat::IEEEsingle()
                                : APFloat::IEEEdouble(),
                 APFloat::rmTowardPositive, &isRounded);
  if (isBelow)
    number.next(/*nextDown=*/true);
  return number.convertToDouble();
}

/// Each class arrives after a time that is exponential, with its weight for a rate, and the first
/// one wins. That is one pass over the classes for each draw.
Value raceClasses(GraphBuilder &graph, Value key, Value weights, const Expr &count) {
  Shape shape{shapeOf(weights)[0], count, shapeOf(weights)[1]};
  Value fraction =
      toPositiveFraction(graph, drawBits(graph, key, shape)[0], elementTypeOf(weights));
  // Winners have short times, so it is those that need the fine steps.
  Value logarithm = graph.map(Log1p, {graph.map(Neg, {graph.map(Min, {fraction, 1 - 0x1p-24})})});
  Value negatedSpeeds = graph.div(graph.unsqueeze(weights, 1), logarithm);
  return graph.squeeze(findExtreme(graph, Min, negatedSpeeds, 2, /*last=*/false), 2);
}

/// Bisects the running sums of the weights, in a step for each bit of the number of classes.
Value searchClasses(GraphBuilder &graph, Value key, Value weights, const Expr &count) {
  Shape shape{shapeOf(weights)[0], count};
  Expr classes = shapeOf(weights)[1];
  // Sums in blocks round unevenly. Their running maximum never falls, and stands still at a class
  // that has no weight.
  Value sums = accumulate(graph, Add, weights, 1, /*exclusive=*/false);
  sums = accumulate(graph, Max, graph.select(graph.map(Gt, {weights, 0}), sums, 0), 1,
                    /*exclusive=*/false);
  Value total = graph.sliceAxis(sums, 1, classes - 1, 1);
  Value targets = graph.mul(drawFraction(graph, key, elementTypeOf(weights), shape), total);
  return graph.select(graph.map(Gt, {total, 0}), bisect(graph, sums, targets, Gt), 0);
}

} // namespace

Value drawUniform(GraphBuilder &graph, Value key, ElementType type, ShapeRef shape, double low,
                  double high) {
  if (!std::isfinite(low) || !std::isfinite(high))
    graph.fail("it needs finite bounds, not {0} and {1}", low, high);
  if (!checkFloat(graph, type, "the numbers"))
    return key;
  if (low > high)
    std::swap(low, high);
  double least = findNeighbour(type, low, false), most = findNeighbour(type, high, true);
  if (least > most)
    return graph.splat(type, shape, low);
  ElementType wide = getComputeType(type);
  if (low == 0 && high == 1 && type == wide)
    return drawFraction(graph, key, type, shape);
  // Half the width cannot overflow. The minimum only keeps the product apart from the sum: fused,
  // they would round differently on some machines.
  double half = (high - low) / 2;
  Value offset = graph.map(Min, {graph.mul(drawFraction(graph, key, wide, shape), half), half});
  Value drawn = graph.mul(graph.add(offset, low / 2), 2);
  return graph.cast(graph.map(Min, {graph.map(Max, {drawn, least}), most}), type);
}

Value drawNormal(GraphBuilder &graph, Value key, ElementType type, ShapeRef shape, double mean,
                 double deviation) {
  if (!checkFloat(graph, type, "the numbers"))
    return key;
  // Box and Muller's transform.
  ElementType wide = getComputeType(type);
  auto [first, second] = drawBits(graph, key, shape);
  Value logarithm = graph.map(Log, {toPositiveFraction(graph, first, wide)});
  Value radius = graph.map(Sqrt, {graph.mul(logarithm, -2)});
  Value angle = graph.mul(takeBits(graph, second, 24, wide), std::numbers::pi * 0x1p-23);
  Value drawn = graph.mul(radius, graph.map(Cos, {angle}));
  if (deviation != 1)
    drawn = graph.mul(drawn, deviation);
  return graph.cast(mean != 0 ? graph.add(drawn, mean) : drawn, type);
}

Value drawBernoulli(GraphBuilder &graph, Value key, Value probabilities) {
  if (!checkFloat(graph, elementTypeOf(probabilities), "the probabilities"))
    return key;
  Value wide = widen(graph, probabilities);
  return graph.map(Lt, {drawFraction(graph, key, elementTypeOf(wide), shapeOf(wide)), wide});
}

Value drawClasses(GraphBuilder &graph, Value key, Value logits, const Expr &count) {
  constexpr int64_t maxRaces = 8; // beyond this, summing the weights once takes less time
  graph.require(count, "it cannot draw {0} samples", count);
  graph.require(graph.extent(logits, 1) - 1, "there are no classes to draw from");
  if (!checkFloat(graph, elementTypeOf(logits), "the logits"))
    return key;
  logits = widen(graph, logits);
  Value isFinite = graph.map(Lt, {graph.map(Abs, {logits}), INFINITY});
  Value best = graph.reduce(Max, graph.select(isFinite, logits, -INFINITY), 1);
  Value weights = graph.select(isFinite, graph.map(Exp, {graph.sub(logits, best)}), 0);
  if (graph.hasFailed())
    return key;
  return (provablyLessEqual(count, maxRaces) ? raceClasses : searchClasses)(graph, key, weights,
                                                                            count);
}

std::pair<Value, Value> dropOut(GraphBuilder &graph, Value key, Value input, Value ratio) {
  checkFloat(graph, elementTypeOf(input), "the data");
  if (!checkFloat(graph, elementTypeOf(ratio), "the ratio and the data"))
    return {key, key};
  Value wide = widen(graph, input);
  Value isKept =
      graph.map(Ge, {drawFraction(graph, key, F32, shapeOf(input)), graph.convert(ratio, F32)});
  Value scale = graph.div(1, graph.sub(1, graph.convert(ratio, elementTypeOf(wide))));
  return {graph.convert(graph.mul(wide, graph.select(isKept, scale, 0)), elementTypeOf(input)),
          isKept};
}

} // namespace tenon
