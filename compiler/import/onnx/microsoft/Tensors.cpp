// Operators that exporters wrote before the standard had them, or that it still lacks.
#include "compiler/import/decompose/Interpolation.h"
#include "compiler/import/decompose/Selection.h"
#include "compiler/import/decompose/Statistics.h"
#include "compiler/import/onnx/WindowAttributes.h"
#include "compiler/import/onnx/microsoft/Families.h"

namespace tenon::onnx::microsoft {
namespace {

using enum Function;

Results importGatherND(GraphBuilder &graph, Node &node) {
  return importAs(graph, node, "GatherND");
}

Results importGridSample(GraphBuilder &graph, Node &node) {
  return importAs(graph, node, "GridSample");
}

Results importPad(GraphBuilder &graph, Node &node) { return importAs(graph, node, "Pad"); }

Results importRange(GraphBuilder &graph, Node &node) { return importAs(graph, node, "Range"); }

Results importTrilu(GraphBuilder &graph, Node &node) { return importAs(graph, node, "Trilu"); }

Results importExpandDims(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  return graph.unsqueeze(x, node.knownInt(1, "axis"));
}

Results importUnique(GraphBuilder &graph, Node &node) {
  Distinct found = findDistinct(graph, node.input(0, 1), 0, /*sorted=*/false);
  return {found.values, found.inverse, found.counts};
}

/// PyTorch's Tensor.unfold: the elements of each window go on a new last axis.
Results importUnfold(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  int64_t axis = graph.normalizeAxis(node.getInt("dim", -1), rankOf(x));
  int64_t size = node.getInt("size"), step = node.getInt("step", 1);
  if (std::min(size, step) < 1 || std::max(size, step) > INT32_MAX)
    return graph.fail("the size and the step must be positive");
  Expr slack = graph.extent(x, axis) - size;
  graph.require(slack, "the axis is shorter than a window");
  Value starts = graph.mul(positionsAlong(graph, floorDiv(slack, step) + 1, 0, 2), double(step));
  return graph.moveAxis(graph.take(x, graph.add(starts, graph.iota(Expr(size), 0)), axis), axis + 1,
                        -1);
}

/// The distance from each row of one matrix to each row of another.
Results importDistances(GraphBuilder &graph, Node &node) {
  Value a = node.input(0, 2), b = graph.transpose(node.input(1, 2), {1, 0});
  Value squares = graph.mul(graph.matmul(a, b), -2);
  squares = graph.add(squares, graph.reduce(Add, graph.mul(a, a), 1));
  squares = graph.add(squares, graph.reduce(Add, graph.mul(b, b), 0));
  // Rounding can take the distance of equal rows below 0.
  squares = graph.bound(Max, squares, 0);
  bool isSquared = node.getChoice("metric", {"sqeuclidean", "euclidean"}) == "sqeuclidean";
  return isSquared ? squares : graph.map(Sqrt, {squares});
}

/// Gauss-Jordan elimination with partial pivoting, on the matrices with the identity beside them.
Results importInverse(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  Expr size =
      graph.unify(graph.extent(x, -2), graph.extent(x, -1), "a matrix of {0} by {1} is not square");
  if (graph.hasFailed() || size == 0)
    return x;
  int64_t rowAxis = rankOf(x) - 2;
  Shape shape(shapeOf(x));
  shape[rowAxis] = shape.back() = size;
  Value rows = positionsAlong(graph, size, 0, 2);
  Value identity = graph.broadcast(graph.map(Eq, {rows, graph.iota(size, 0)}), shape);
  Value both = graph.concat({graph.refine(widen(graph, x), shape), identity}, rowAxis + 1);
  Shape rowShape(shapeOf(both));
  if (graph.hasFailed())
    return x;
  rowShape[rowAxis] = 1;
  SmallVector<Value> solved = iterate(graph, size, both, [&](const Expr &step, ValueRange state) {
    auto column = [&](Value matrix) { return graph.sliceAxis(matrix, -1, step, 1); };
    Value isOpen = graph.map(Ge, {rows, graph.dim(step)});
    Value magnitudes = graph.select(isOpen, graph.map(Abs, {column(state[0])}), -1);
    Value best = findExtreme(graph, Max, magnitudes, rowAxis, /*last=*/false);
    Value pivotRow = takeAlong(graph, state[0], graph.broadcast(best, rowShape), rowAxis);
    pivotRow = graph.div(pivotRow, column(pivotRow));
    Value others = graph.select(graph.map(Eq, {rows, best}),
                                graph.sliceAxis(state[0], rowAxis, step, 1), state[0]);
    others = graph.sub(others, graph.mul(column(others), pivotRow));
    return SmallVector<Value>{
        graph.select(graph.map(Eq, {rows, graph.dim(step)}), pivotRow, others)};
  });
  if (graph.hasFailed())
    return x;
  return graph.convert(graph.sliceAxis(solved[0], -1, size, size), elementTypeOf(x));
}

/// TensorFlow's: the corners of a crop lie on those of its box, where an image spans 0 to 1.
Results importCropAndResize(GraphBuilder &graph, Node &node) {
  Value x = toChannelsLast(graph, node.input(0, 4)), boxes = widen(graph, node.input(1, 2));
  Shape sizes = node.knownShape(3, "crop_size", 2);
  bool isNearest = node.getChoice("mode", {"bilinear", "nearest"}) == "nearest";
  graph.unify(graph.extent(boxes, 1), 4, "a box has {0} coordinates but needs {1}");
  auto toNumber = [&](const Expr &value) {
    return graph.convert(graph.dim(value), elementTypeOf(boxes));
  };
  SmallVector<Value> coordinates{
      alongAxis(graph, graph.convert(node.input(2, 1), ElementType::I64), 0, 4)};
  Value isInside = graph.scalar(ElementType::Bool, 1);
  for (int64_t side : {0, 1}) {
    Value last = toNumber(graph.extent(x, 1 + side) - 1), gaps = toNumber(sizes[side] - 1);
    Value low = alongAxis(graph, pick(graph, boxes, 1, side), 0, 4);
    Value high = alongAxis(graph, pick(graph, boxes, 1, 2 + side), 0, 4);
    Value steps =
        graph.convert(positionsAlong(graph, sizes[side], 1 + side, 4), elementTypeOf(boxes));
    // The last point is exactly the corner, and a single one is the middle.
    Value fractions =
        graph.select(graph.map(Eq, {gaps, 0}), 0.5, graph.div(steps, graph.map(Max, {gaps, 1})));
    Value points = graph.add(low, graph.mul(graph.sub(high, low), fractions));
    points = graph.mul(graph.select(graph.map(Eq, {fractions, 1}), high, points), last);
    isInside = graph.map(And, {isInside, graph.map(Ge, {points, 0})});
    isInside = graph.map(And, {isInside, graph.map(Le, {points, last})});
    coordinates.push_back(isNearest ? graph.map(Floor, {graph.add(points, 0.5)}) : points);
  }
  if (graph.hasFailed())
    return x;
  Value crops =
      sample(graph, widen(graph, x), coordinates, {-1, -1, -1, 3},
             {graph.extent(boxes, 0), sizes[0], sizes[1], graph.extent(x, 3)},
             {isNearest ? Interpolation::Nearest : Interpolation::Linear, Sampling::Edge});
  crops = graph.select(isInside, crops, node.getFloat("extrapolation_value", 0));
  return toChannelsFirst(graph, graph.convert(crops, elementTypeOf(x)));
}

// clang-format off
const Operator operators[] = {
    {"CDist",         1, 2,      importDistances},
    {"CropAndResize", 1, 4,      importCropAndResize},
    {"ExpandDims",    1, 2,      importExpandDims, "Constant: `axis`."},
    {"GatherND",      1, 2,      importGatherND},
    {"GridSample",    1, 2,      importGridSample},
    {"Inverse",       1, 1,      importInverse},
    {"Pad",           1, {2, 3}, importPad, "As the standard's."},
    {"Range",         1, 3,      importRange, "As the standard's; it needs `delta`."},
    {"Trilu",         1, {1, 2}, importTrilu},
    {"UnfoldTensor",  1, 1,      importUnfold},
    {"Unique",        1, 1,      importUnique},
};
// clang-format on

} // namespace

const Family tensorFamily{"Other operators", operators};

} // namespace tenon::onnx::microsoft
