// Operators that read an image at points that are data.
#include "compiler/import/decompose/Activations.h"
#include "compiler/import/decompose/Interpolation.h"
#include "compiler/import/decompose/Quantized.h"
#include "compiler/import/decompose/Statistics.h"
#include "compiler/import/onnx/Operators.h"
#include "compiler/import/onnx/WindowAttributes.h"

namespace tenon::onnx {
namespace {

using enum Function;

Value toFloat(GraphBuilder &graph, Value x) {
  return graph.convert(x, promote(elementTypeOf(x), ElementType::F32));
}

Value numberLike(GraphBuilder &graph, const Expr &value, Value like) {
  return graph.convert(graph.dim(value), elementTypeOf(like));
}

Results importGridSample(GraphBuilder &graph, Node &node) {
  using enum Interpolation;
  Value x = toChannelsLast(graph, node.input(0)), grid = toFloat(graph, node.input(1, rankOf(x)));
  bool alignsCorners = node.getFlag("align_corners");
  Sampling sampling{node.getEnum<Interpolation>("mode", {{"linear", Linear},
                                                         {"bilinear", Linear},
                                                         {"nearest", Nearest},
                                                         {"cubic", Cubic},
                                                         {"bicubic", Cubic}}),
                    node.getEnum<Sampling::Outside>(
                        "padding_mode", {{"zeros", Sampling::Zeros},
                                         {"border", Sampling::Edge},
                                         {"reflection", alignsCorners ? Sampling::MirrorAtCenter
                                                                      : Sampling::MirrorAtRim}})};
  return toChannelsFirst(graph, sampleGrid(graph, x, grid, sampling, alignsCorners));
}

Results importAffineGrid(GraphBuilder &graph, Node &node) {
  Value theta = widen(graph, node.input(0, 3));
  Shape size = node.knownShape(1, "size");
  bool alignsCorners = node.getFlag("align_corners");
  return graph.convert(makeAffineGrid(graph, theta, size, alignsCorners),
                       elementTypeOf(node.input(0)));
}

struct RegionAligner {
  Value measure(Value regions, int64_t axis) const;
  Value align(Value regions, Value images, const std::array<Expr, 2> &counts) const;

  GraphBuilder &graph;
  Value x;
  std::array<int64_t, 2> binCounts;
  bool isMax, isHalfPixel;
};

Value RegionAligner::measure(Value regions, int64_t axis) const {
  Value size =
      graph.sub(graph.sliceAxis(regions, 1, 3 - axis, 1), graph.sliceAxis(regions, 1, 1 - axis, 1));
  return isHalfPixel ? size : graph.bound(Max, size, 1);
}

/// Works on [regions, rows, samples in a row, columns, samples in a column, C].
Value RegionAligner::align(Value regions, Value images, const std::array<Expr, 2> &counts) const {
  Shape shape{graph.extent(regions, 0), binCounts[0], counts[0], binCounts[1], counts[1],
              graph.extent(x, 3)};
  SmallVector<Value> coordinates{alongAxis(graph, graph.convert(images, ElementType::I64), 0, 6)};
  Value isInside;
  for (int64_t axis : {0, 1}) {
    Value start = alongAxis(graph, graph.sliceAxis(regions, 1, 1 - axis, 1), 0, 6);
    Value size = alongAxis(graph, measure(regions, axis), 0, 6);
    const Expr &samples = counts[axis];
    Expr bins = shape[1 + 2 * axis], length = graph.extent(x, 1 + axis);
    Value steps = reshapeAxes(graph, positionsAlong(graph, bins * samples, 1 + 2 * axis, 5), 0, 1,
                              {bins, samples});
    steps = graph.add(graph.convert(steps, elementTypeOf(regions)), 0.5);
    Value points = graph.add(
        start, graph.mul(steps, graph.div(size, numberLike(graph, bins * samples, regions))));
    Value isNear =
        graph.map(Eq, {points, clamp(graph, points, -1, numberLike(graph, length, regions))});
    isInside = isInside ? graph.map(And, {isInside, isNear}) : isNear;
    coordinates.push_back(clamp(graph, points, 0, numberLike(graph, length - 1, regions)));
  }
  Value values = sample(graph, x, coordinates, {-1, -1, -1, 5}, shape,
                        {Interpolation::Linear, Sampling::Edge, isMax ? Max : Add});
  values = graph.select(isInside, values, 0);
  return graph.squeeze(isMax ? graph.reduce(Max, values, {2, 4}) : mean(graph, values, {2, 4}),
                       {2, 4});
}

Results importRoiAlign(GraphBuilder &graph, Node &node) {
  RegionAligner aligner{graph,
                        toChannelsLast(graph, node.input(0, 4)),
                        {node.getInt("output_height", 1), node.getInt("output_width", 1)},
                        node.getChoice("mode", {"avg", "max"}) == "max",
                        node.getOpset() >= 16 &&
                            node.getChoice("coordinate_transformation_mode",
                                           {"half_pixel", "output_half_pixel"}) == "half_pixel"};
  Value regions = graph.mul(toFloat(graph, node.input(1, 2)), node.getFloat("spatial_scale", 1));
  regions = graph.sub(regions, aligner.isHalfPixel ? 0.5 : 0);
  Value images = node.input(2, 1);
  int64_t samples = node.getInt("sampling_ratio", 0);
  // Each region then has a sample for each pixel, and so takes a turn of its own.
  auto alignOne = [&](const Expr &number, ValueRange) -> SmallVector<Value> {
    Value region = graph.sliceAxis(regions, 0, number, 1),
          hasSamples = graph.scalar(ElementType::Bool, 1);
    std::array<Expr, 2> counts;
    for (auto [axis, count] : llvm::enumerate(counts)) {
      Value wanted = graph.map(Ceil, {graph.div(aligner.measure(region, int64_t(axis)),
                                                double(aligner.binCounts[axis]))});
      hasSamples = graph.map(And, {hasSamples, graph.map(Gt, {wanted, 0})});
      count = max(graph.size(graph.convert(graph.map(Max, {wanted, 0}), ElementType::I64),
                             std::nullopt, "samples"),
                  1);
    }
    Value values = aligner.align(region, graph.sliceAxis(images, 0, number, 1), counts);
    return {graph.squeeze(graph.select(hasSamples, values, 0), 0)};
  };
  Expr count = graph.extent(regions, 0);
  if (samples < 1)
    graph.unify(count, graph.extent(images, 0), "there are {0} regions but {1} batch indices");
  SmallVector<Value> aligned =
      samples > 0 ? SmallVector<Value>{aligner.align(regions, images, {samples, samples})}
                  : graph.loop(count, {}, alignOne);
  return graph.hasFailed()
             ? regions
             : toChannelsFirst(graph, graph.convert(aligned[0], elementTypeOf(aligner.x)));
}

/// Pools one axis of an [H, W, C] image into `count` bins, from the pixel `first` to `last`.
Value poolBins(GraphBuilder &graph, Value image, int64_t axis, Value first, Value last,
               int64_t count) {
  Expr length = graph.extent(image, axis);
  Value width = graph.bound(Max, graph.add(graph.sub(last, first), 1), 1);
  width = graph.div(width, double(count));
  Value bins = graph.convert(positionsAlong(graph, count, 0, 2), elementTypeOf(first));
  auto findEdges = [&](Function round, Value numbers) {
    Value edges = graph.add(graph.map(round, {graph.mul(numbers, width)}), first);
    return clamp(graph, graph.convert(edges, ElementType::I64), 0, graph.dim(length));
  };
  Value starts = findEdges(Floor, bins), ends = findEdges(Ceil, graph.add(bins, 1));
  Expr steps = graph.size(graph.bound(Max, reduceAll(graph, Max, graph.sub(ends, starts)), 0),
                          length, "bin");
  Value pixels = graph.map(Min, {graph.add(starts, graph.iota(steps, 0)), graph.sub(ends, 1)});
  Value maxima = graph.reduce(Max, graph.take(image, graph.bound(Max, pixels, 0), axis), axis + 1);
  return graph.select(alongAxis(graph, graph.map(Lt, {starts, ends}), axis, 3),
                      graph.squeeze(maxima, axis + 1), 0);
}

Results importMaxRoiPool(GraphBuilder &graph, Node &node) {
  Value x = toChannelsLast(graph, node.input(0, 4)), regions = toFloat(graph, node.input(1, 2));
  SmallVector<int64_t> counts = node.getInts("pooled_shape");
  double scale = node.getFloat("spatial_scale", 1);
  if (counts.size() != 2 || counts[0] < 1 || counts[1] < 1)
    return graph.fail("pooled_shape must be two positive numbers");
  graph.unify(graph.extent(regions, 1), 5, "a region has {0} numbers but must have {1}");
  if (graph.hasFailed())
    return x;
  Value corners =
      quantize(graph, graph.mul(regions, scale), nullptr, ElementType::I32, Ties::AwayFromZero);
  corners = graph.convert(corners, ElementType::F32);
  SmallVector<Value> pooled =
      iterate(graph, graph.extent(regions, 0), {}, [&](const Expr &number, ValueRange) {
        auto get = [&](Value table, int64_t column) {
          return pick(graph, pick(graph, table, 0, number), 0, column);
        };
        Value image = graph.take(x, graph.convert(get(regions, 0), ElementType::I64), 0);
        for (int64_t axis : {0, 1})
          image = poolBins(graph, image, axis, get(corners, 2 - axis), get(corners, 4 - axis),
                           counts[axis]);
        return SmallVector<Value>{image};
      });
  return graph.hasFailed() ? x : toChannelsFirst(graph, pooled[0]);
}

/// Samples [N, positions, taps, offset groups, channels of a group], and convolves along the taps.
Results importDeformConv(GraphBuilder &graph, Node &node) {
  Value x = toChannelsLast(graph, node.input(0)), filter = node.input(1);
  std::optional<Window> window = readWindow(graph, node, x, readFilterSizes(graph, node, filter));
  if (!window)
    return x;
  int64_t rank = window->getRank(), groups = node.getInt("offset_group", 1);
  Shape positions = window->countPositions(spatialShapeOf(x)), sizes = toShape(window->sizes);
  Shape shape{graph.extent(x, 0), product(positions), product(sizes), groups,
              floorDiv(graph.extent(x, -1), groups)};
  auto arrange = [&](size_t index, int64_t width) {
    Value value = graph.reshape(toFloat(graph, node.input(index, rank + 2)),
                                {shape[0], groups, shape[2], width, shape[1]});
    return graph.transpose(value, {0, 4, 2, 1, 3});
  };
  Value offsets = arrange(2, rank);
  SmallVector<Value> coordinates;
  for (int64_t axis : llvm::seq(rank)) {
    Value starts = graph.mul(alongAxis(graph, graph.iota(positions, axis), 1, 5),
                             double(window->strides[axis]));
    Value taps =
        graph.mul(alongAxis(graph, graph.iota(sizes, axis), 2, 5), double(window->dilations[axis]));
    Value points = graph.add(graph.sub(starts, graph.dim(window->low[axis])), taps);
    coordinates.push_back(graph.add(points, graph.sliceAxis(offsets, 4, axis, 1)));
  }
  SmallVector<int64_t> axes(rank + 1, -1);
  axes.front() = 0;
  axes.append({3, 4});
  Value columns = sample(graph, reshapeAxes(graph, x, rank + 1, 1, {groups, shape[4]}), coordinates,
                         axes, shape, {});
  if (node.hasInput(4))
    columns = graph.mul(columns, arrange(4, 1));
  filter = graph.unsqueeze(graph.transpose(mergeAxes(graph, filter, 2, rank), {2, 1, 0}), 0);
  Value result =
      graph.conv(mergeAxes(graph, columns, 3, 2), filter, {1, 1}, {1, 1}, node.getInt("group", 1));
  if (node.hasInput(3))
    result = graph.add(result, node.input(3, 1));
  return toChannelsFirst(
      graph, graph.convert(reshapeAxes(graph, result, 1, 2, positions), elementTypeOf(x)));
}

// clang-format off
const Operator operators[] = {
    {"AffineGrid", since(20), 2,      importAffineGrid},
    {"DeformConv", since(19), {3, 5}, importDeformConv},
    {"GridSample", since(16), 2,      importGridSample},
    {"MaxRoiPool", since(1),  2,      importMaxRoiPool},
    {"RoiAlign",   since(10), 3,      importRoiAlign, "On a GPU or with `--grad`, `sampling_ratio` is positive."},
};
// clang-format on

} // namespace

const Family samplingFamily{"Sampling", operators};

} // namespace tenon::onnx
