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

Value findMaxima(GraphBuilder &graph, Value x, Value maxima, Value numbers, const Window &window) {
  using enum Function;
  x = padForWindow(graph, x, window, 0);
  numbers = padForWindow(graph, numbers, window, -1);
  auto steps = surround(window.strides, 1);
  Value found = graph.dim(-1);
  for (const SmallVector<int64_t> &offset : listWindowOffsets(graph, window)) {
    Shape starts = surround(toShape(offset), 0);
    Value element = graph.slice(x, starts, steps, shapeOf(maxima));
    Value isMaximum =
        graph.map(Or, {graph.map(Eq, {element, maxima}), graph.map(Ne, {element, element})});
    Value isFirst = graph.map(And, {isMaximum, graph.map(Lt, {found, 0})});
    found = graph.select(isFirst, graph.slice(numbers, starts, steps, shapeOf(maxima)), found);
  }
  return found;
}

/// Makes one axis of the taps on `axis` and the positions behind it, and adds up what then meets.
/// Up to `maxTerms` runs of taps are added one by one, and it is divided by how many were. Where
/// the result `isCropped` at both ends, they have the seams of one fewer.
static Value overlapAndAdd(GraphBuilder &graph, Value x, int64_t axis, int64_t stride,
                           int64_t dilation, bool isCropped, int64_t &maxTerms) {
  // Taps that never meet make a run, and each run starts `shift` further on.
  Expr taps = graph.extent(x, axis);
  int64_t width = dilation == 1 ? stride : 1, shift = width * dilation;
  Expr runs = ceilDiv(taps, width), length = graph.extent(x, axis + 1) * stride;
  x = reshapeAxes(graph, padAxis(graph, x, axis, 0, runs * width - taps), axis, 1, {runs, width});
  x = padAxis(graph, graph.moveAxis(x, axis + 1, axis + 2), axis + 2, 0, stride - width);
  x = mergeAxes(graph, x, axis + 1, 2);
  Expr whole = length + (runs - 1) * shift;
  if (!graph.hasFailed() && provablyLessEqual(runs - int64_t(isCropped), maxTerms)) {
    maxTerms /= std::max<int64_t>(runs.getConstantTerm() - int64_t(isCropped), 1);
    Value sum;
    for (int64_t run : llvm::seq(runs.getConstantTerm())) {
      Value term =
          padAxis(graph, pick(graph, x, axis, run), axis, run * shift, (runs - 1 - run) * shift);
      sum = sum ? graph.add(sum, term) : term;
    }
    return sum;
  }
  // Read as rows that are `shift` shorter, each lies that much behind the one before.
  x = mergeAxes(graph, padAxis(graph, x, axis + 1, 0, runs * shift), axis, 2);
  x = reshapeAxes(graph, graph.sliceAxis(x, axis, 0, runs * whole), axis, 1, {runs, whole});
  return graph.squeeze(graph.reduce(Function::Add, x, axis), axis);
}

Value foldColumns(GraphBuilder &graph, Value columns, ShapeRef image, const Window &window) {
  int64_t rank = window.getRank(), count = countElements(window.sizes);
  if (count > INT32_MAX)
    graph.fail("a block may have at most 2^31 - 1 elements");
  if (graph.hasFailed())
    return columns;
  Shape blocks = toShape(window.sizes), padded;
  blocks.insert(blocks.begin(), floorDiv(graph.extent(columns, 1), count));
  Value x = reshapeAxes(graph, widen(graph, columns), 2, 1, window.countPositions(image));
  x = reshapeAxes(graph, x, 1, 1, blocks);
  SmallVector<int64_t> order{0, 1};
  for (int64_t axis : llvm::seq(rank)) {
    order.append({2 + axis, 2 + rank + axis});
    padded.push_back(image[axis] + window.low[axis] + window.high[axis]);
  }
  x = graph.transpose(x, order);
  // With more, over all axes, one kernel would have too many seams, and each term would be stored.
  int64_t maxTerms = 4;
  for (auto [axis, stride] : llvm::zip(llvm::seq(rank), limitStrides(window.strides, padded))) {
    const Expr &low = window.low[axis];
    bool isCropped = provablyLessEqual(window.dilations[axis], min(low, window.high[axis]));
    x = overlapAndAdd(graph, x, axis + 2, stride, window.dilations[axis], isCropped, maxTerms);
    x = padAxis(graph, x, axis + 2, -low, image[axis] + low - graph.extent(x, axis + 2));
  }
  return graph.convert(x, elementTypeOf(columns));
}

} // namespace tenon
