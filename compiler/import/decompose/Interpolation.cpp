// Interpolation at points that are data: one gather for each element that a point touches.
#include "compiler/import/decompose/Interpolation.h"

#include "compiler/import/decompose/Activations.h"

namespace tenon {
namespace {

using enum Function;

/// One of the elements around each point. A null weight is 1, and a null `isInside` true.
struct Tap {
  SmallVector<Value> positions;
  Value weight, isInside;
};

Value join(GraphBuilder &graph, Function function, Value a, Value b) {
  return a && b ? graph.map(function, {a, b}) : a ? a : b;
}

Tap bringInside(GraphBuilder &graph, Value position, Value weight, const Expr &length,
                Sampling::Outside outside) {
  auto number = [&](const Expr &value) {
    return graph.convert(graph.dim(value), ElementType::I32);
  };
  if (outside == Sampling::Zeros || outside == Sampling::Edge) {
    Value clamped = clamp(graph, position, 0, number(length - 1));
    return {{clamped},
            weight,
            outside == Sampling::Zeros ? graph.map(Eq, {clamped, position}) : Value()};
  }
  bool atRim = outside == Sampling::MirrorAtRim;
  position = graph.map(Mod, {position, number(2 * length - (atRim ? 0 : 2))});
  Value mirrored = graph.sub(number(2 * length - (atRim ? 1 : 2)), position);
  return {{graph.map(Min, {position, mirrored})}, weight};
}

SmallVector<Tap> listTaps(GraphBuilder &graph, Value coordinate, const Expr &length,
                          const Sampling &sampling) {
  if (isInteger(elementTypeOf(coordinate)))
    return {{{coordinate}}};
  // Positions have 32 bits, and a mirror doubles their range.
  graph.require((1 << 30) - 1 - length, "cannot sample along {0} elements; the limit is 2^30 - 1",
                length);
  bool isNearest = sampling.mode == Interpolation::Nearest;
  Value whole = graph.map(isNearest ? Round : Floor, {coordinate});
  Value base = graph.convert(whole, ElementType::I32);
  if (isNearest)
    return {bringInside(graph, base, nullptr, length, sampling.outside)};
  Value fraction = graph.sub(coordinate, whole);
  SmallVector<Tap> taps;
  for (int64_t offset = 1 - getRadius(sampling.mode); offset <= getRadius(sampling.mode);
       ++offset) {
    Value weight = sampling.mode == Interpolation::Cubic
                       ? weighByDistance(graph, sampling.mode, graph.sub(fraction, double(offset)))
                   : offset == 0 ? graph.sub(1, fraction)
                                 : fraction;
    Value position = offset == 0 ? base : graph.add(base, double(offset));
    taps.push_back(bringInside(graph, position, weight, length, sampling.outside));
  }
  return taps;
}

} // namespace

Value weighByDistance(GraphBuilder &graph, Interpolation mode, Value distance, double sharpness) {
  Value d = graph.bound(Min, graph.map(Abs, {distance}), double(getRadius(mode)));
  if (mode != Interpolation::Cubic)
    return graph.sub(1, d);
  auto cubic = [&](double a, double b, double c, double constant) {
    Value result = graph.add(graph.mul(d, a), b);
    return graph.add(graph.mul(graph.add(graph.mul(result, d), c), d), constant);
  };
  Value near = cubic(sharpness + 2, -sharpness - 3, 0, 1);
  Value far = graph.mul(cubic(1, -5, 8, -4), sharpness);
  return graph.select(graph.map(Le, {d, 1}), near, far);
}

Value sample(GraphBuilder &graph, Value input, ArrayRef<Value> coordinates, Axes axes,
             ShapeRef shape, const Sampling &sampling) {
  constexpr size_t maxTaps = 256;
  SmallVector<Tap, 1> taps(1);
  for (auto [length, axis] : llvm::zip(shapeOf(input), axes)) {
    if (axis >= 0)
      continue;
    SmallVector<Tap> own = listTaps(graph, coordinates.consume_front(), length, sampling);
    if (taps.size() * own.size() > maxTaps)
      return graph.fail("each point may touch at most {0} elements", maxTaps);
    for (const Tap &outer : std::exchange(taps, {}))
      for (const Tap &inner : own) {
        Tap &tap = taps.emplace_back(outer);
        tap.positions.append(inner.positions);
        tap.weight = join(graph, Mul, outer.weight, inner.weight);
        tap.isInside = join(graph, And, outer.isInside, inner.isInside);
      }
  }
  Value result;
  for (const Tap &tap : taps) {
    Value element = graph.gather(input, tap.positions, axes, shape);
    if (tap.isInside)
      element = graph.select(tap.isInside, element, 0);
    result = join(graph, sampling.combine, result, join(graph, Mul, element, tap.weight));
  }
  return result;
}

Value sampleGrid(GraphBuilder &graph, Value x, Value grid, const Sampling &sampling,
                 bool alignsCorners) {
  int64_t rank = rankOf(x) - 2;
  graph.unify(graph.extent(grid, -1), rank, "the grid has {0} coordinates for {1} spatial axes");
  if (graph.hasFailed() || rank < 1)
    return graph.fail("the input needs a batch, channels and a spatial axis");
  // The grid spans -1 to 1, and lists the innermost axis first.
  SmallVector<Value> coordinates;
  for (auto [axis, length] : llvm::enumerate(shapeOf(x).slice(1, rank))) {
    Value point = graph.add(graph.sliceAxis(grid, -1, rank - 1 - int64_t(axis), 1), 1);
    point = graph.mul(
        point, graph.convert(graph.dim(alignsCorners ? length - 1 : length), elementTypeOf(grid)));
    coordinates.push_back(graph.mul(alignsCorners ? point : graph.sub(point, 1), 0.5));
  }
  Shape shape(shapeOf(grid));
  shape.back() = shapeOf(x).back();
  SmallVector<int64_t> axes(rank + 2, -1);
  axes.front() = 0;
  axes.back() = rank + 1;
  return graph.convert(sample(graph, x, coordinates, axes, shape, sampling), elementTypeOf(x));
}

Value makeAffineGrid(GraphBuilder &graph, Value theta, ShapeRef size, bool alignsCorners) {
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
        graph.div(points, graph.convert(graph.dim(alignsCorners ? max(length - 1, 1) : length),
                                        elementTypeOf(theta))),
        1);
    grid = graph.add(grid, graph.mul(points, column(rank - 1 - axis)));
  }
  return grid;
}

} // namespace tenon
