// What importers build from many ops: scans, sorting, selection, resizing and the like.
#include "compiler/import/decompose/Algorithms.h"
#include "compiler/import/decompose/Fourier.h"
#include "compiler/import/decompose/Movement.h"
#include "compiler/import/decompose/Resize.h"
#include "compiler/import/decompose/Selection.h"
#include "compiler/import/decompose/Statistics.h"
#include "compiler/import/decompose/Suppression.h"
#include "compiler/import/decompose/Windows.h"
#include "test/fuzz/graphs/Generator.h"

namespace tenon::fuzz {

using enum Function;
using enum ElementType;

/// The evaluator takes a pass over the tensor for each step of these.
static constexpr int64_t maxLoopedElements = 1500, maxLoopedExtent = 40;

std::optional<int64_t> Generator::pickShortAxis(Value x) {
  if (rankOf(x) == 0 || rankOf(x) > 5 || isComplex(elementTypeOf(x)) ||
      getMost(product(shapeOf(x))) > maxLoopedElements)
    return std::nullopt;
  int64_t axis = random.below(rankOf(x));
  return getMost(shapeOf(x)[axis]) <= maxLoopedExtent ? std::optional(axis) : std::nullopt;
}

Value Generator::scan(Value x) {
  if (rankOf(x) == 0 || rankOf(x) > 5)
    return nullptr;
  // Products, and all gradients but those of sums, are loops.
  std::optional<int64_t> axis = pickShortAxis(x);
  Function function = axis ? pickReduction(elementTypeOf(x)) : Add;
  bool exclusive = random.percent(30), isReversed = random.percent(30);
  return accumulate(graph, function, x, axis ? *axis : random.below(rankOf(x)), exclusive,
                    isReversed);
}

Value Generator::sort(Value x) {
  std::optional<int64_t> axis = pickShortAxis(x);
  if (!axis)
    return nullptr;
  x = toNumber(x);
  Expr extent = shapeOf(x)[*axis];
  Value positions = random.percent(50)
                        ? findExtreme(graph, random.pick({Min, Max}), x, *axis, random.percent(50))
                        : findTop(graph, x, *axis, random.percent(30) ? extent : pickPart(extent),
                                  random.percent(50));
  return random.percent(50) ? positions : takeAlong(graph, x, positions, *axis);
}

/// Not even the generator knows these extents, so what has them can only be an output.
Value Generator::selection(Value x) {
  std::optional<int64_t> axis = pickShortAxis(x);
  if (!axis || regionDepth > 0)
    return nullptr;
  x = toNumber(x);
  Value picked;
  if (int64_t kind = random.below(6); kind == 0) {
    picked = findNonZero(graph, graph.map(Gt, {x, 0.0}));
    axis = 0;
  } else if (kind == 1) {
    Distinct distinct = findDistinct(graph, x, *axis, random.percent(50));
    finalValues.push_back(
        random.pick({distinct.firstPositions, distinct.inverse, distinct.counts}));
    picked = distinct.values;
  } else if (kind == 2) {
    Expr count = pickExtent(20);
    Value threshold = random.percent(60) ? graph.scalar(F32, -1) : Value();
    picked = suppressBoxes(graph, input(F32, {1, count, 4}),
                           input(F32, {1, random.between(1, 2), count}),
                           {graph.dim(random.between(1, 6)), graph.scalar(F32, 0.3), threshold});
    axis = 0;
  } else {
    picked = graph.take(x, findTrue(graph, operand(Bool, shapeOf(x)[*axis]), "size"), *axis);
  }
  finalValues.push_back(random.percent(50) ? picked : graph.add(picked, 1));
  return graph.reduce(random.pick({Add, Max}), picked, *axis);
}

Value Generator::resample(Value x) {
  if (rankOf(x) == 0 || rankOf(x) > 4 || getRoom(shapeOf(x)) < 4)
    return nullptr;
  x = toFloat(x);
  if (std::optional<int64_t> length = shapeOf(x).back().getConstant();
      length <= 64 && length > 0 && random.percent(20)) {
    ComplexParts parts = fourierTransform(graph, {x, nullptr}, *length, random.percent(50));
    return graph.concat({parts.real, parts.imaginary}, -1);
  }
  if (rankOf(x) > 2 && random.percent(40)) {
    Window window = pickWindow(x, random.between(2, 4));
    Shape filter{shapeOf(x).back(), random.between(1, 9)};
    filter.append(toShape(window.sizes));
    return convolveTransposed(graph, x, constant(elementTypeOf(x), filter), window, 1);
  }
  SmallVector<ResizedAxis, 0> axes;
  for (int64_t axis : pickAxes(rankOf(x))) {
    int64_t up = random.between(1, 3), down = random.between(1, 2);
    axes.push_back({axis, floorDiv(shapeOf(x)[axis] * up, down), {up, down}});
  }
  return resize(
      graph, x, axes,
      {.mode = random.pick({Interpolation::Nearest, Interpolation::Linear, Interpolation::Cubic}),
       .mapping = random.pick(
           {ResizeOptions::HalfPixel, ResizeOptions::AlignCorners, ResizeOptions::Asymmetric})});
}

} // namespace tenon::fuzz
