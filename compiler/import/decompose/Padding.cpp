// A border is a join of views, unless it goes through the input more than once, or data decide it
// on many axes. Then it is a gather.
#include "compiler/import/decompose/Padding.h"

#include "compiler/dialect/Sizes.h"
#include "compiler/import/decompose/Movement.h"

namespace tenon {
namespace {

using enum Function;

/// An extent that data pad is a sum of up to five symbols. Addresses and counts multiply those out,
/// so each such axis makes them five times as long.
constexpr int64_t maxUnnamedAxes = 2;

/// For each of `total` positions, the one of `length` that it copies. Those start at `low`.
Value findSources(GraphBuilder &graph, const Expr &length, const Expr &low, const Expr &total,
                  Border border) {
  Value positions = graph.sub(graph.iota(total, 0), graph.dim(low));
  if (border == Border::Edge)
    return graph.map(Min, {graph.map(Max, {positions, 0}), graph.dim(length - 1)});
  Expr period = border == Border::Wrap ? length : 2 * length - (border == Border::Reflect ? 2 : 0);
  positions = graph.map(Mod, {positions, graph.dim(period)});
  if (border == Border::Wrap)
    return positions;
  Value mirror = graph.dim(border == Border::Reflect ? period : period - 1);
  return graph.map(Min, {positions, graph.sub(mirror, positions)});
}

/// The padded shape, with a size of its own for each extent that data pad. Nothing if few are.
std::optional<Shape> namePaddedExtents(GraphBuilder &graph, Value input, ShapeRef low,
                                       ShapeRef high) {
  auto axes = llvm::to_vector(llvm::seq(rankOf(input)));
  llvm::erase_if(axes, [&](int64_t axis) { return getStaticShape({low[axis], high[axis]}); });
  if (graph.hasFailed() || std::ssize(axes) <= maxUnnamedAxes)
    return std::nullopt;
  Sizes sizes(graph.getOpBuilder().getBlock()->getParent()->getParentOfType<FuncOp>());
  llvm::erase_if(axes, [&](int64_t axis) { return !sizes.occurIn({low[axis], high[axis]}); });
  if (std::ssize(axes) <= maxUnnamedAxes)
    return std::nullopt;
  Shape shape(shapeOf(input));
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    extent += low[axis] + high[axis];
    graph.require(extent, "padding leaves axis " + Twine(axis) + " with extent {0}", extent);
    if (!llvm::is_contained(axes, int64_t(axis)))
      continue;
    Expr most = sizes.getUpperBound(extent);
    extent =
        graph.size(graph.dim(extent),
                   sizes.findLastUnbounded(most) ? std::nullopt : std::optional(most), "padded");
  }
  return shape;
}

} // namespace

Value padWithValue(GraphBuilder &graph, Value input, Value fill, ShapeRef low, ShapeRef high) {
  Shape rest(high);
  if (std::optional<Shape> shape = namePaddedExtents(graph, input, low, high))
    for (auto [axis, length] : llvm::enumerate(shapeOf(input)))
      rest[axis] = (*shape)[axis] - length - low[axis];
  return graph.pad(input, fill, low, rest);
}

Value padWithBorder(GraphBuilder &graph, Value input, int64_t axis, Expr low, Expr high,
                    Border border) {
  input = padAxis(graph, input, axis, min(low, 0), min(high, 0));
  low = max(low, 0);
  high = max(high, 0);
  if (low == 0 && high == 0)
    return input;
  Expr length = graph.extent(input, axis);
  auto join = [&](Value before, Value after) { return graph.concat({before, input, after}, axis); };
  auto slice = [&](const Expr &start, const Expr &count, int64_t step = 1) {
    return graph.sliceAxis(input, axis, count == 0 ? 0 : start, count, step);
  };
  graph.require(length - 1, "axis " + Twine(axis) + " is empty, and so has no border to pad with");
  if (border == Border::Edge) {
    Value before = repeat(graph, slice(0, 1), axis, low);
    return join(before, repeat(graph, slice(length - 1, 1), axis, high));
  }
  Expr available = border == Border::Reflect ? length - 1 : length, needed = max(low, high);
  if (provablyLess(available, needed))
    return graph.take(input, findSources(graph, length, low, low + length + high, border), axis);
  graph.require(available - needed,
                "axis " + Twine(axis) +
                    " has extent {0}, too short to give {1} elements of padding",
                {length, needed});
  bool wraps = border == Border::Wrap;
  Value before = wraps ? slice(length - low, low) : slice(low - 1 + length - available, low, -1);
  return join(before, wraps ? slice(0, high) : slice(available - 1, high, -1));
}

Value padWithBorders(GraphBuilder &graph, Value input, ShapeRef low, ShapeRef high, Border border) {
  int64_t rank = rankOf(input);
  std::optional<Shape> shape = namePaddedExtents(graph, input, low, high);
  if (!shape) {
    for (int64_t axis : llvm::seq(rank))
      input = padWithBorder(graph, input, axis, low[axis], high[axis], border);
    return input;
  }
  SmallVector<Value> indices;
  SmallVector<int64_t> axes;
  for (auto [axis, total] : llvm::enumerate(*shape)) {
    bool isWhole = low[axis] == 0 && high[axis] == 0;
    axes.push_back(isWhole ? int64_t(axis) : -1);
    if (isWhole)
      continue;
    Expr start = -min(low[axis], 0), kept = shapeOf(input)[axis] - start + min(high[axis], 0);
    graph.require(kept - min(total, 1),
                  "axis " + Twine(axis) + " is empty, and so has no border to pad with");
    Value sources = findSources(graph, kept, max(low[axis], 0), total, border);
    indices.push_back(alongAxis(graph, graph.add(sources, graph.dim(start)), int64_t(axis), rank));
  }
  return graph.gather(input, indices, axes, *shape);
}

} // namespace tenon
