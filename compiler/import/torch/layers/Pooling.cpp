// Pools over sliding windows and over adaptive ones, and their gradients.
#include "compiler/import/decompose/Indexing.h"
#include "compiler/import/decompose/Statistics.h"
#include "compiler/import/torch/layers/Layers.h"

namespace tenon::torch {
namespace {

using enum Function;

//===--- Sliding windows ---===//

std::optional<Window> readPoolWindow(GraphBuilder &graph, Node &node, Value x) {
  std::optional<Window> window =
      readWindow(graph, node, node.getInts("kernel_size", getSpatialRank(node)), /*isPool=*/true);
  if (node.getFlag("ceil_mode") && window)
    window->roundUp(spatialShapeOf(x));
  return window;
}

Results importMaxPool(GraphBuilder &graph, Node &node) {
  ImageLayout layout(graph, node.self(), getSpatialRank(node));
  Value x = layout.enter(node.self());
  std::optional<Window> window = readPoolWindow(graph, node, x);
  if (!window)
    return {};
  Value maxima = poolWindows(graph, Max, x, *window);
  if (!node.isResultUsed(1))
    return layout.leave(maxima);
  Value numbers =
      graph.reshape(graph.iota(product(spatialShapeOf(x)), 0), surround(spatialShapeOf(x), 1));
  return {
      layout.leave(maxima),
      layout.leave(findMaxima(graph, x, maxima, graph.broadcast(numbers, shapeOf(x)), *window))};
}

Value average(GraphBuilder &graph, Node &node, Value x, const Window &window) {
  bool countsPadding = node.getFlag("count_include_pad", true);
  if (!node.has("divisor_override"))
    return averagePool(graph, x, window, countsPadding);
  return graph.div(poolWindows(graph, Add, widen(graph, x), window),
                   node.getFloat("divisor_override"));
}

Results importAveragePool(GraphBuilder &graph, Node &node) {
  ImageLayout layout(graph, node.self(), getSpatialRank(node));
  Value x = layout.enter(node.self());
  std::optional<Window> window = readPoolWindow(graph, node, x);
  return window ? layout.leave(average(graph, node, x, *window)) : x;
}

Results importAveragePoolBackward(GraphBuilder &graph, Node &node) {
  ImageLayout layout(graph, node.tensor("self"), getSpatialRank(node));
  Value x = layout.enter(node.tensor("self")), dy = layout.enter(node.operand("grad_output"));
  std::optional<Window> window = readPoolWindow(graph, node, x);
  std::optional<int64_t> channels = graph.extent(x, -1).getConstant();
  if (!window || !channels || rankOf(dy) != rankOf(x))
    return graph.fail("it needs a fixed number of channels, and a gradient of the input's rank");
  Value ones = graph.splat(elementTypeOf(dy), surround(spatialShapeOf(x), 1), 1);
  dy = graph.mul(
      dy, graph.div(average(graph, node, ones, *window), poolWindows(graph, Add, ones, *window)));
  if (graph.hasFailed())
    return {};
  for (auto [axis, extent, count] : llvm::enumerate(spatialShapeOf(x), spatialShapeOf(dy)))
    window->high[axis] =
        (count - 1) * window->strides[axis] + window->sizes[axis] - window->low[axis] - extent;
  Shape filter{*channels, 1};
  llvm::append_range(filter, window->sizes);
  return layout.leave(
      convolveTransposed(graph, dy, graph.splat(elementTypeOf(dy), filter, 1), *window, *channels));
}

/// Puts each element at its index in a plane of `extents`.
Value scatterIntoPlanes(GraphBuilder &graph, std::optional<Function> combine, Value x,
                        Value indices, ShapeRef extents) {
  int64_t count = std::ssize(extents), first = rankOf(x) - count;
  if (first < 1 || rankOf(indices) != rankOf(x))
    return graph.fail("it needs values and indices with channels and {0} spatial axes", count);
  Shape planes(shapeOf(x).take_front(first));
  planes.push_back(product(extents));
  Value zeros = graph.splat(elementTypeOf(x), planes, 0),
        updates = mergeAxes(graph, x, first, count);
  Value places = mergeAxes(graph, indices, first, count);
  SmallVector<int64_t> axes = shareAllAxesBut(first, first + 1);
  Value filled = combine ? graph.scatter(combine, zeros, updates, places, axes)
                         : putElements(graph, zeros, updates, places, axes);
  return reshapeAxes(graph, filled, first, 1, extents);
}

Results importMaxPoolBackward(GraphBuilder &graph, Node &node) {
  node.ignore({"kernel_size", "stride", "padding", "dilation", "ceil_mode"});
  return scatterIntoPlanes(graph, Add, node.self(), node.tensor("indices"),
                           shapeOf(node.tensor("self")).take_back(getSpatialRank(node)));
}

Results importMaxUnpool(GraphBuilder &graph, Node &node) {
  node.ignore({"stride", "padding"});
  return scatterIntoPlanes(graph, std::nullopt, node.self(), node.tensor("indices"),
                           node.getShape("output_size"));
}

//===--- Adaptive windows ---===//

/// The windows of one axis, as the rows of matrices. A short one repeats its last position.
struct Bins {
  Bins(GraphBuilder &graph, const Expr &length, const Expr &count, ElementType type) {
    Value numbers = positionsAlong(graph, count, 0, 2), divisor = graph.dim(count);
    Value starts = graph.div(graph.mul(numbers, graph.dim(length)), divisor);
    Value ends = graph.div(
        graph.add(graph.mul(numbers, graph.dim(length)), graph.dim(length + count - 1)), divisor);
    Value reach = graph.add(starts, graph.iota(min(ceilDiv(length, max(count, 1)) + 1, length), 0));
    positions = graph.map(Min, {reach, graph.sub(ends, 1)});
    isInside = graph.map(Lt, {reach, ends});
    widths = graph.convert(graph.sub(ends, starts), type);
  }

  /// The terms of the means, where `taken` has the two axes of the bins from `axis` on.
  Value weigh(GraphBuilder &graph, Value taken, int64_t axis, int64_t rank) const {
    auto place = [&](Value matrix) { return graph.unsqueeze(matrix, axisRange(2, rank - axis)); };
    return graph.select(place(isInside), graph.div(taken, place(widths)), 0);
  }

  Value positions, isInside, widths;
};

Shape readOutputSize(GraphBuilder &graph, Node &node, Value x) {
  Shape counts = node.getShape("output_size");
  if (counts.size() == 1)
    counts.resize(getSpatialRank(node), Expr(counts[0]));
  if (std::ssize(counts) != getSpatialRank(node) || std::ssize(counts) >= rankOf(x))
    graph.fail("the output size {0} does not suit {1}", toString(counts), typeOf(x).str());
  return graph.hasFailed() ? Shape() : counts;
}

/// The size of the windows, if they all have the same.
std::optional<SmallVector<int64_t>> findEvenWindows(ShapeRef extents, ShapeRef counts) {
  Shape sizes;
  for (auto [extent, count] : llvm::zip(extents, counts))
    sizes.push_back(count == 0 ? 0 : exactDiv(extent, count).value_or(0));
  return llvm::is_contained(sizes, 0) ? std::nullopt : getStaticShape(sizes);
}

Results importAdaptiveAveragePool(GraphBuilder &graph, Node &node) {
  Value x = node.self();
  Shape counts = readOutputSize(graph, node, x);
  int64_t rank = std::ssize(counts), first = rankOf(x) - rank;
  if (llvm::all_of(counts, [](const Expr &count) { return count == 1; }))
    return mean(graph, x, axisRange(first, rankOf(x)));
  if (auto sizes = findEvenWindows(shapeOf(x).take_back(rank), counts)) {
    ImageLayout layout(graph, x, rank);
    Window window{*sizes, *sizes, SmallVector<int64_t>(rank, 1), Shape(rank, 0), Shape(rank, 0)};
    x = layout.enter(x);
    return graph.hasFailed() ? x : layout.leave(averagePool(graph, x, window, true));
  }
  x = widen(graph, x);
  for (auto [axis, count] : llvm::zip(axisRange(first, first + rank), counts)) {
    Bins bins(graph, graph.extent(x, axis), count, elementTypeOf(x));
    Value terms = bins.weigh(graph, graph.take(x, bins.positions, axis), axis, first + rank + 1);
    x = graph.squeeze(graph.reduce(Add, terms, axis + 1), axis + 1);
  }
  return x;
}

Results importAdaptiveAveragePoolBackward(GraphBuilder &graph, Node &node) {
  ShapeRef extents = shapeOf(node.tensor("self"));
  int64_t rank = std::ssize(extents);
  Value dy = widen(graph, node.tensor("grad_output", rank));
  for (int64_t axis : axisRange(std::max<int64_t>(rank - getSpatialRank(node), 0), rank)) {
    Bins bins(graph, extents[axis], graph.extent(dy, axis), elementTypeOf(dy));
    Value terms =
        mergeAxes(graph, bins.weigh(graph, graph.unsqueeze(dy, axis + 1), axis, rank + 1), axis, 2);
    if (graph.hasFailed())
      return {};
    Shape shape(shapeOf(dy));
    shape[axis] = extents[axis];
    dy = graph.scatter(Add, graph.splat(elementTypeOf(dy), shape, 0), terms,
                       alongAxis(graph, flatten(graph, bins.positions), axis, rank),
                       shareAllAxesBut(axis, rank));
  }
  return dy;
}

/// `positions` are those in its plane of each element of each window, and end in
/// [counts..., widths...]. They have the leading axes of `x` too, if they differ between planes.
Results takeMaxima(GraphBuilder &graph, Value x, Value positions, int64_t rank) {
  int64_t first = rankOf(x) - rank, last = rankOf(x);
  positions = mergeAxes(graph, positions, rankOf(positions) - rank, rank);
  Value planes = mergeAxes(graph, x, first, rank);
  if (graph.hasFailed())
    return {};
  Value windows =
      rankOf(positions) == rank + 1
          ? graph.take(planes, positions, first)
          : graph.reshape(
                takeAlong(graph, planes, mergeAxes(graph, positions, first, rank + 1), first),
                shapeOf(positions));
  Value winners = findExtreme(graph, Max, windows, last, /*last=*/false);
  auto choose = [&](Value all) {
    return graph.squeeze(takeAlong(graph, all, winners, last), last);
  };
  return {choose(windows), choose(graph.broadcast(positions, shapeOf(windows)))};
}

Results importAdaptiveMaxPool(GraphBuilder &graph, Node &node) {
  Value x = node.self();
  Shape counts = readOutputSize(graph, node, x);
  int64_t rank = std::ssize(counts);
  Value positions = graph.dim(0);
  for (auto [axis, count, length] : llvm::enumerate(counts, shapeOf(x).take_back(rank))) {
    Value own = Bins(graph, length, count, ElementType::F32).positions;
    Shape shape(2 * rank, 1);
    std::tie(shape[axis], shape[rank + axis]) = std::pair(count, graph.extent(own, 1));
    positions = graph.add(graph.mul(positions, graph.dim(length)), graph.reshape(own, shape));
  }
  return takeMaxima(graph, x, positions, rank);
}

/// The windows are evenly spaced but for rounding, whose phase each plane draws for each axis.
Results importFractionalMaxPool(GraphBuilder &graph, Node &node) {
  Value x = node.self(), phases = widen(graph, node.tensor("random_samples", 3));
  Shape counts = readOutputSize(graph, node, x);
  int64_t rank = std::ssize(counts), first = rankOf(x) - rank;
  SmallVector<int64_t> sizes = node.getInts("kernel_size", rank);
  ElementType type = elementTypeOf(phases);
  Value positions = graph.dim(0);
  for (auto [axis, count, size, length] :
       llvm::enumerate(counts, sizes, shapeOf(x).take_back(rank))) {
    graph.require({Expr(size) - 1, length - size - count + 1},
                  "{0} windows of {1} do not fit into {2}", {count, size, length});
    if (graph.hasFailed())
      return {};
    Shape shape(shapeOf(x).take_front(first));
    shape.append(2 * rank, 1);
    // In two dimensions, PyTorch has the width's first.
    Value phase =
        graph.reshape(pick(graph, phases, 2, int64_t(rank == 2 ? 1 - axis : axis)), shape);
    Value step =
        graph.div(toNumber(graph, length - size, type), toNumber(graph, max(count - 1, 1), type));
    auto place = [&](Value at) { return graph.convert(graph.mul(at, step), ElementType::I64); };
    Value numbers = positionsAlong(graph, count, int64_t(axis), 2 * rank);
    Value starts = graph.select(
        graph.map(Eq, {numbers, graph.dim(count - 1)}), graph.dim(length - size),
        graph.sub(place(graph.add(graph.convert(numbers, type), phase)), place(phase)));
    positions = graph.add(graph.add(graph.mul(positions, graph.dim(length)), starts),
                          positionsAlong(graph, size, rank + int64_t(axis), 2 * rank));
  }
  return takeMaxima(graph, x, positions, rank);
}

// clang-format off
const Operator operators[] = {
    {"max_pool1d max_pool2d max_pool3d", importMaxPool},
    {"max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices", importMaxPool,
     Aliasing::None, "If the indices are used, at most 1,024 elements in a window."},
    {"max_pool2d_with_indices_backward max_pool3d_with_indices_backward adaptive_max_pool2d_backward "
     "adaptive_max_pool3d_backward", importMaxPoolBackward},
    {"max_unpool2d max_unpool3d", importMaxUnpool},
    {"avg_pool1d avg_pool2d avg_pool3d", importAveragePool},
    {"avg_pool2d_backward avg_pool3d_backward", importAveragePoolBackward},
    {"adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d _adaptive_avg_pool2d _adaptive_avg_pool3d",
     importAdaptiveAveragePool},
    {"_adaptive_avg_pool2d_backward _adaptive_avg_pool3d_backward", importAdaptiveAveragePoolBackward},
    {"adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d", importAdaptiveMaxPool},
    {"fractional_max_pool2d fractional_max_pool3d", importFractionalMaxPool},
};
// clang-format on

} // namespace

const Family poolingFamily{"Pooling", operators};

} // namespace tenon::torch
