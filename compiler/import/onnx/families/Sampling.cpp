// Operators that read an image at points that are data.
#include "compiler/import/decompose/Activations.h"
#include "compiler/import/decompose/Interpolation.h"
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
  int64_t rank = rankOf(x) - 2;
  graph.unify(graph.extent(grid, -1), rank, "the grid has {0} coordinates for {1} spatial axes");
  if (graph.hasFailed())
    return x;
  // The grid spans -1 to 1, and lists the innermost axis first.
  SmallVector<Value> coordinates;
  for (auto [axis, length] : llvm::enumerate(spatialShapeOf(x))) {
    Value point = graph.add(graph.sliceAxis(grid, -1, rank - 1 - int64_t(axis), 1), 1);
    point = graph.mul(point, numberLike(graph, alignsCorners ? length - 1 : length, grid));
    coordinates.push_back(graph.mul(alignsCorners ? point : graph.sub(point, 1), 0.5));
  }
  Shape shape(shapeOf(grid));
  shape.back() = shapeOf(x).back();
  SmallVector<int64_t> axes(rank + 2, -1);
  axes.front() = 0;
  axes.back() = rank + 1;
  return toChannelsFirst(
      graph, graph.convert(sample(graph, x, coordinates, axes, shape, sampling), elementTypeOf(x)));
}

Results importAffineGrid(GraphBuilder &graph, Node &node) {
  Value theta = widen(graph, node.input(0, 3));
  Shape size = node.knownExprs(1, "size");
  bool alignsCorners = node.getFlag("align_corners");
  int64_t rank = std::ssize(size) - 2;
  if (rank != 2 && rank != 3)
    return graph.fail("the size needs 4 or 5 extents, not {0}", size.size());
  Shape shape(rank + 1, 1);
  shape[0] = size[0];
  shape.append({rank, rank + 1});
  theta = graph.reshape(theta, shape);
  auto column = [&](int64_t index) { return pick(graph, theta, -1, index); };
  Value grid = column(rank);
  for (int64_t axis : llvm::seq(rank)) {
    const Expr &length = size[axis + 2];
    Value points =
        graph.convert(positionsAlong(graph, length, axis + 1, rank + 2), elementTypeOf(theta));
    points = graph.add(graph.mul(points, 2), alignsCorners ? 0 : 1);
    points = graph.sub(
        graph.div(points, numberLike(graph, alignsCorners ? max(length - 1, 1) : length, theta)),
        1);
    grid = graph.add(grid, graph.mul(points, column(rank - 1 - axis)));
  }
  return graph.convert(grid, elementTypeOf(node.input(0)));
}

/// Works on [regions, rows, samples in a row, columns, samples in a column, C].
Results importRoiAlign(GraphBuilder &graph, Node &node) {
  Value x = toChannelsLast(graph, node.input(0, 4)), regions = toFloat(graph, node.input(1, 2));
  int64_t samples = node.getInt("sampling_ratio", 0);
  if (samples < 1)
    return graph.fail("a number of samples that depends on data is not implemented; export the "
                      "model with a positive sampling_ratio");
  bool isMax = node.getChoice("mode", {"avg", "max"}) == "max";
  bool isHalfPixel =
      node.getOpset() >= 16 && node.getChoice("coordinate_transformation_mode",
                                              {"half_pixel", "output_half_pixel"}) == "half_pixel";
  regions = graph.sub(graph.mul(regions, node.getFloat("spatial_scale", 1)), isHalfPixel ? 0.5 : 0);
  Shape shape{graph.extent(regions, 0),
              node.getInt("output_height", 1),
              samples,
              node.getInt("output_width", 1),
              samples,
              graph.extent(x, 3)};

  SmallVector<Value> coordinates{
      alongAxis(graph, graph.convert(node.input(2, 1), ElementType::I64), 0, 6)};
  Value isInside;
  for (int64_t axis : {0, 1}) {
    auto corner = [&](int64_t index) {
      return alongAxis(graph, graph.sliceAxis(regions, 1, index, 1), 0, 6);
    };
    Value start = corner(1 - axis), size = graph.sub(corner(3 - axis), start);
    if (!isHalfPixel)
      size = graph.bound(Max, size, 1);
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
  values = graph.squeeze(isMax ? graph.reduce(Max, values, {2, 4}) : mean(graph, values, {2, 4}),
                         {2, 4});
  return toChannelsFirst(graph, graph.convert(values, elementTypeOf(x)));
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
    {"AffineGrid", since(20), 2,      importAffineGrid, "Known: `size`."},
    {"DeformConv", since(19), {3, 5}, importDeformConv},
    {"GridSample", since(16), 2,      importGridSample},
    {"RoiAlign",   since(10), 3,      importRoiAlign, "`sampling_ratio` is positive."},
};
// clang-format on

} // namespace

const Family samplingFamily{"Sampling", operators};

} // namespace tenon::onnx
