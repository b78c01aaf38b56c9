// A window that is large for its map, or dilated, mostly multiplies padding. These rewrites leave
// those products out, which is exact if the filter is known to be finite.
#include "compiler/dialect/Estimator.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/layout/SplitWindows.h"
#include "compiler/transforms/layout/Views.h"

namespace tenon {
namespace {

/// A smaller dilation seldom reaches far out of a map of unknown size.
constexpr int64_t minDynamicDilation = 6;
constexpr int64_t maxSeparateTaps = 27;
/// Storing a tap's product and adding it costs as much as this many steps of depth.
constexpr double separateTapDepth = 24;

/// The pad of zeros in front of `conv`, if the filter is a weight.
PadOp findPadding(ConvOp conv) {
  auto pad = conv.getInput().getDefiningOp<PadOp>();
  if (!pad || matchNumber(pad.getFill()) != 0.0 || !isWeight(conv.getFilter()) ||
      elementCountOf(conv) == 0)
    return nullptr;
  for (ShapeRef amounts : {pad.getLow(), pad.getHigh()})
    if (amounts.front() != 0 || amounts.back() != 0)
      return nullptr;
  return pad;
}

/// For amounts that are not negative, whether or not the prover sees that.
Value padWithZeros(GraphBuilder &graph, Value input, ShapeRef low, ShapeRef high) {
  Shape shape(shapeOf(input));
  for (auto [extent, before, after] : llvm::zip(shape, low, high))
    extent += before + after;
  Value zero = graph.scalar(elementTypeOf(input), 0);
  mlir::OpBuilder &builder = graph.getOpBuilder();
  return ShapeRef(shape) == shapeOf(input)
             ? input
             : PadOp::create(builder, graph.getLocation(), typeOf(input).withShape(shape), input,
                             zero, low, high);
}

} // namespace

bool isFiniteWeight(Value value) {
  std::optional<HostTensor> weights = readWeight(value);
  return weights && llvm::all_of(llvm::seq(weights->getElementCount()), [&](int64_t position) {
           return std::isfinite(weights->getDouble(position));
         });
}

Value dropPaddedTaps(GraphBuilder &graph, ConvOp conv) {
  PadOp pad = findPadding(conv);
  if (!pad)
    return nullptr;
  Shape low(pad.getLow()), high(pad.getHigh());
  Shape window(shapeOf(conv.getFilter())), starts(window.size(), 0);
  for (auto [axis, stride, dilation] : llvm::enumerate(conv.getStrides(), conv.getDilations())) {
    Expr &before = low[axis + 1], &after = high[axis + 1];
    Expr taps = window[axis], lastStart = (shapeOf(conv)[axis + 1] - 1) * stride;
    // The last window has these taps before the input, and the first has those after it.
    Expr leading = ceilDiv(before - lastStart, dilation);
    Expr trailing = taps - ceilDiv(shapeOf(pad.getInput())[axis + 1] + before, dilation);
    if (!getStaticShape({leading, trailing, before, after}))
      continue;
    leading = max(min(leading, min(floorDiv(before, dilation), taps - 1)), 0);
    trailing = max(min(trailing, min(floorDiv(after, dilation), taps - 1 - leading)), 0);
    starts[axis] = leading;
    window[axis] = taps - leading - trailing;
    before = before - leading * dilation;
    after = after - trailing * dilation;
  }
  if (ShapeRef(window) == shapeOf(conv.getFilter()) || !isFiniteWeight(conv.getFilter()))
    return nullptr;
  Value filter =
      graph.slice(conv.getFilter(), starts, SmallVector<int64_t>(window.size(), 1), window);
  filter = graph.constant(*readWeight(filter));
  Value input = padWithZeros(graph, pad.getInput(), low, high);
  return cloneWith(graph.getOpBuilder(), conv, {input, filter}, shapeOf(conv))->getResult(0);
}

Value multiplyTapsApart(GraphBuilder &graph, ConvOp conv) {
  PadOp pad = findPadding(conv);
  if (!pad || !isFloat(elementTypeOf(conv)) ||
      llvm::any_of(conv.getStrides(), [](int64_t stride) { return stride > 1; }))
    return nullptr;
  Value input = pad.getInput();
  ShapeRef shape = shapeOf(conv), filterShape = shapeOf(conv.getFilter());
  SmallVector<int64_t> window = *getStaticShape(filterShape.drop_back(2));
  bool isStatic = getStaticShape(shape.drop_front()).has_value();
  if (countElements(window) > maxSeparateTaps ||
      *llvm::max_element(conv.getDilations()) < (isStatic ? 2 : minDynamicDilation))
    return nullptr;

  // The box of the input that a tap reads, and the positions that it leaves out around that.
  struct Reach {
    Shape starts, extents, before, after;
  };
  auto findReach = [&](Axes tap) {
    Shape zeros(shape.size(), 0);
    Reach reach{zeros, Shape(shapeOf(input)), zeros, zeros};
    for (auto [axis, position, dilation] : llvm::enumerate(tap, conv.getDilations())) {
      size_t at = axis + 1;
      Expr shift = position * dilation - pad.getLow()[at], extent = shapeOf(input)[at];
      reach.starts[at] = min(max(shift, 0), extent);
      reach.before[at] = min(max(-shift, 0), shape[at]);
      reach.extents[at] = min(extent - reach.starts[at], shape[at] - reach.before[at]);
      reach.after[at] = shape[at] - reach.before[at] - reach.extents[at];
    }
    return reach;
  };
  SmallVector<SmallVector<int64_t>> taps = listCoordinates(window);
  auto countPositions = [&](ShapeRef box) {
    return double(estimate(product(box.drop_back()), conv));
  };
  auto depth = double(filterShape.drop_back().back().getConstantTerm());
  double apart = 0;
  for (Axes tap : taps)
    apart += countPositions(findReach(tap).extents) * (depth + separateTapDepth);
  if (apart == 0 || apart > 0.85 * countPositions(shape) * depth * double(taps.size()) ||
      !isFiniteWeight(conv.getFilter()))
    return nullptr;

  Value sum;
  input = widen(graph, input);
  SmallVector<int64_t> ones(shape.size(), 1);
  for (Axes tap : taps) {
    Reach reach = findReach(tap);
    if (product(reach.extents) == 0)
      continue;
    Value weights = conv.getFilter();
    for (auto [axis, position] : llvm::enumerate(tap))
      weights = graph.sliceAxis(weights, int64_t(axis), position, 1);
    Value part = graph.slice(input, reach.starts, ones, reach.extents);
    reach.extents.back() = shape.back();
    Value term =
        cloneWith(graph.getOpBuilder(), conv, {part, weights}, reach.extents, elementTypeOf(input))
            ->getResult(0);
    term = padWithZeros(graph, term, reach.before, reach.after);
    sum = sum ? graph.add(sum, term) : term;
  }
  return graph.convert(sum, elementTypeOf(conv));
}

} // namespace tenon
