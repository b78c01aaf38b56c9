// Puts explicit pads around tenon.conv and tenon.pool, which have none of their own.
#include "compiler/import/decompose/Windows.h"

#include "compiler/dialect/BackwardWindows.h"

namespace tenon {

bool Window::check(GraphBuilder &graph, int64_t spatialRank) const {
  if (spatialRank < 1)
    graph.fail("the input needs a batch axis, a channel axis and at least one spatial axis");
  for (auto [name, list] :
       {std::pair("window", &sizes), {"strides", &strides}, {"dilations", &dilations}})
    if (std::ssize(*list) != spatialRank ||
        llvm::any_of(*list, [](int64_t value) { return value < 1 || value > INT32_MAX; }))
      graph.fail("the {0} {1} must be {2} positive numbers, one for each spatial axis", name,
                 toString(toShape(*list)), spatialRank);
  if (std::ssize(low) != spatialRank || std::ssize(high) != spatialRank)
    graph.fail("the padding needs two amounts for each of the {0} spatial axes", spatialRank);
  return !graph.hasFailed();
}

Shape Window::countPositions(ShapeRef extents) const {
  Shape counts;
  for (auto [axis, extent] : llvm::enumerate(extents))
    counts.push_back(
        countWindows(extent + low[axis] + high[axis], sizes[axis], strides[axis], dilations[axis]));
  return counts;
}

void Window::padToSame(ShapeRef extents, bool favourLow) {
  for (auto [axis, extent] : llvm::enumerate(extents)) {
    Expr lastStart = (ceilDiv(extent, strides[axis]) - 1) * strides[axis];
    Expr total = max(lastStart + getSpan(int64_t(axis)) - extent, 0);
    low[axis] = favourLow ? ceilDiv(total, 2) : floorDiv(total, 2);
    high[axis] = total - low[axis];
  }
}

void Window::roundUp(ShapeRef extents) {
  for (auto [axis, extent] : llvm::enumerate(extents)) {
    Expr room = extent + low[axis] + high[axis] - getSpan(int64_t(axis));
    Expr steps = min(ceilDiv(room, strides[axis]), floorDiv(extent + low[axis] - 1, strides[axis]));
    overhang.push_back(max(steps * strides[axis] - room, 0));
  }
}

Value padForWindow(GraphBuilder &graph, Value input, const Window &window, double fill) {
  Shape high = window.high;
  for (auto [amount, extra] : llvm::zip(high, window.overhang))
    amount += extra;
  return graph.pad(input, graph.scalar(elementTypeOf(input), fill), surround(window.low, 0),
                   surround(high, 0));
}

Value convolve(GraphBuilder &graph, Value input, Value filter, const Window &window,
               int64_t groups) {
  return graph.conv(padForWindow(graph, input, window, 0), filter, window.strides, window.dilations,
                    groups);
}

Value convolveTransposed(GraphBuilder &graph, Value input, Value filter, const Window &window,
                         int64_t groups) {
  Expr channels = graph.extent(filter, 0);
  if (groups < 1 || !exactDiv(channels, groups))
    return graph.fail("{0} channels cannot be divided into {1} groups", channels, groups);
  graph.unify(graph.extent(input, -1), channels,
              "the input has {0} channels but the filter takes {1}");
  Shape full, extents;
  for (auto [axis, extent] : llvm::enumerate(spatialShapeOf(input))) {
    full.push_back((extent - 1) * window.strides[axis] + window.getSpan(int64_t(axis)));
    extents.push_back(full.back() - window.low[axis] - window.high[axis]);
    graph.require(extents.back(), "padding leaves axis " + Twine(axis + 2) + " with extent {0}",
                  extents.back());
  }
  if (graph.hasFailed())
    return input;
  SmallVector<int64_t> order = axisRange(2, rankOf(filter));
  order.append({1, 0});
  return convolveBackwards(graph, input, graph.transpose(filter, order),
                           limitStrides(window.strides, full), window.dilations, groups, window.low,
                           extents);
}

Value poolWindows(GraphBuilder &graph, Function function, Value input, const Window &window) {
  Value padded = padForWindow(graph, input, window, function == Function::Max ? -INFINITY : 0);
  return graph.pool(function, padded, surround(window.sizes, 1), surround(window.strides, 1),
                    surround(window.dilations, 1));
}

Value averagePool(GraphBuilder &graph, Value input, const Window &window, bool countPadding) {
  Value sum = poolWindows(graph, Function::Add, widen(graph, input), window);

  // What each window counts is the same pool over a single plane of ones.
  Window counting = window;
  Shape plane(spatialShapeOf(input));
  if (countPadding)
    for (auto [extent, low, high] : llvm::zip(plane, counting.low, counting.high))
      extent += std::exchange(low, 0) + std::exchange(high, 0);
  Value count;
  if (llvm::all_of(llvm::concat<Expr>(counting.low, counting.high, counting.overhang),
                   [](const Expr &amount) { return amount == 0; }))
    count =
        graph.scalar(elementTypeOf(sum), double(product(toShape(window.sizes)).getConstantTerm()));
  else
    count = poolWindows(graph, Function::Add,
                        graph.splat(elementTypeOf(sum), surround(plane, 1), 1), counting);
  return graph.convert(graph.div(sum, count), elementTypeOf(input));
}

SmallVector<SmallVector<int64_t>> listWindowOffsets(GraphBuilder &graph, const Window &window) {
  constexpr int64_t maxElements = 1024;
  int64_t count = 1;
  for (int64_t size : window.sizes) {
    count *= std::min(size, maxElements + 1);
    if (count > maxElements) {
      graph.fail("the window may have at most {0} elements here", maxElements);
      return {};
    }
  }
  SmallVector<SmallVector<int64_t>> offsets = listCoordinates(window.sizes);
  for (SmallVector<int64_t> &offset : offsets)
    for (auto [position, dilation] : llvm::zip(offset, window.dilations))
      position *= dilation;
  return offsets;
}

} // namespace tenon
