// Keeps to views and joins, which cost nothing once fused, and gathers only as a last resort.
#include "compiler/import/decompose/Movement.h"

namespace tenon {
namespace {

/// Beyond any extent, yet safe to add one to.
constexpr int64_t farAway = int64_t(1) << 57;

/// A bound of a slice counted from the front, and not yet clamped.
Expr countFromFront(const Expr &bound, const Expr &length) {
  // Exporters write the limits of i32 or i64 for "as far as it goes".
  if (std::optional<int64_t> number = bound.getConstant()) {
    if (*number >= farAway || (*number == INT32_MAX && !length.isConstant()))
      return length;
    if (*number <= -farAway || (*number == INT32_MIN && !length.isConstant()))
      return -1;
  }
  Expr isNegative = min(max(-bound, 0), 1);
  return bound + length * isNegative;
}

/// Exporters state the extent after a strided window as `(height - 1) / 8 + 1`, whose division
/// truncates. That is not our expression for it, but only where `height` is 0. Taking the input's
/// own, for one axis or a run of them, keeps a reshape from dividing every index by the two.
Expr adoptInputExtent(GraphBuilder &graph, ShapeRef input, const Expr &extent) {
  bool isQuotient = false;
  extent.walk([&](const Atom &atom) { isQuotient |= atom.kind == Atom::FloorDiv; });
  if (!isQuotient || llvm::is_contained(input, extent))
    return extent;
  auto whenPositive = [](const Expr &expr) {
    return expr.substitute([](const Atom &atom) { return Expr::symbol(atom.name) + 1; });
  };
  Expr wanted = whenPositive(extent);
  for (size_t first : llvm::seq(input.size()))
    for (size_t count : llvm::seq_inclusive<size_t>(1, input.size() - first))
      if (Expr own = product(input.slice(first, count)); whenPositive(own) == wanted) {
        graph.unify(extent, own, "the shape has {0} where the input has {1}: a dimension is 0");
        return own;
      }
  return extent;
}

/// Repeats along a new axis at `position`, which is then merged with `axis`.
Value copyAlong(GraphBuilder &graph, Value input, int64_t axis, int64_t position,
                const Expr &count) {
  if (count == 1)
    return input;
  graph.require(count, "cannot repeat axis " + Twine(axis) + " {0} times", count);
  input = graph.unsqueeze(input, position);
  if (graph.hasFailed())
    return input;
  Shape shape(shapeOf(input));
  shape[position] = count;
  return mergeAxes(graph, graph.broadcast(input, shape), axis, 2);
}

bool checkBlock(GraphBuilder &graph, int64_t block) {
  if (block < 1 || block > INT32_MAX)
    graph.fail("the block size {0} is out of range", block);
  return !graph.hasFailed();
}

} // namespace

Value reshapeInferring(GraphBuilder &graph, Value input, Shape shape) {
  std::string target = toString(shape);
  for (Expr &extent : shape)
    extent = adoptInputExtent(graph, shapeOf(input), extent);
  auto *open = llvm::find(shape, -1);
  if (open != shape.end())
    *open = 1;
  graph.require(shape, "cannot reshape to " + target + ": only one extent may be negative, as -1");
  if (open != shape.end()) {
    Expr total = elementCountOf(input), rest = product(shape);
    if (rest == 0 || (rest.isConstant() && total.isConstant() && !exactDiv(total, rest)))
      return graph.fail(
          "cannot reshape {0} to {1}: no one extent in place of -1 gives {2} elements",
          toString(shapeOf(input)), target, total);
    *open = floorDiv(total, rest);
  }
  return graph.reshape(input, shape);
}

Value sliceBetween(GraphBuilder &graph, Value input, int64_t axis, const Expr &start,
                   const Expr &end, int64_t step, EarlyStart early) {
  if (step == 0)
    return graph.fail("the step on axis {0} is 0", axis);
  step = std::clamp(step, -farAway, farAway);
  // Clamps that could only matter to an empty slice are left out, which keeps extents simple.
  Expr length = graph.extent(input, axis);
  Expr first = max(countFromFront(start, length), getLowestStart(step, early)),
       stop = countFromFront(end, length);
  if (step < 0)
    first = min(first, length - 1);
  Expr distance = step > 0 ? min(stop, length) - first : first - max(stop, -1);
  Expr count = graph.shorten(max(ceilDiv(distance, std::abs(step)), 0));
  return graph.sliceAxis(input, axis, count == 0 ? 0 : graph.shorten(first), count,
                         provablyLessEqual(count, 1) ? 1 : step);
}

Value tile(GraphBuilder &graph, Value input, int64_t axis, const Expr &count) {
  return copyAlong(graph, input, axis, axis, count);
}

Value repeat(GraphBuilder &graph, Value input, int64_t axis, const Expr &count) {
  return copyAlong(graph, input, axis, axis + 1, count);
}

Value roll(GraphBuilder &graph, Value input, int64_t axis, const Expr &shift) {
  Expr length = graph.extent(input, axis), modulus = graph.shorten(max(length, 1));
  Expr moved = provablyLess(shift, 0) && graph.shorten(min(-shift, length)) == -shift
                   ? length + shift
               : provablyNonNegative(shift) && graph.shorten(min(shift, length)) == shift
                   ? shift
                   : graph.shorten(floorMod(shift, modulus));
  SmallVector<Value> parts = graph.split(input, axis, {length - moved, moved});
  return graph.concat({parts[1], parts[0]}, axis);
}

Value takeDiagonal(GraphBuilder &graph, Value x, int64_t offset) {
  int64_t firstRow = std::max<int64_t>(-offset, 0), firstColumn = std::max<int64_t>(offset, 0);
  Expr width = graph.extent(x, -1),
       count = graph.shorten(max(min(graph.extent(x, -2) - firstRow, width - firstColumn), 0));
  x = mergeAxes(graph, x, rankOf(x) - 2, 2);
  Expr start = firstRow * width + firstColumn;
  if (count == 0 || width.isConstant())
    return graph.sliceAxis(x, -1, count == 0 ? 0 : start, count,
                           width.getConstant().value_or(0) + 1);
  return graph.take(
      x, graph.add(graph.mul(graph.iota(count, 0), graph.dim(width + 1)), graph.dim(start)), -1);
}

Value spaceToDepth(GraphBuilder &graph, Value images, int64_t channelAxis, int64_t block,
                   bool isChannelMajor) {
  if (!checkBlock(graph, block))
    return images;
  int64_t height = channelAxis == 1 ? 2 : 1;
  for (int64_t axis : {height + 1, height})
    images =
        reshapeAxes(graph, images, axis, 1, {floorDiv(graph.extent(images, axis), block), block});
  SmallVector<int64_t> order{0, height, height + 2};
  order.insert(order.begin() + channelAxis, {height + 1, height + 3});
  order.insert(order.begin() + channelAxis + (isChannelMajor ? 0 : 2), channelAxis == 1 ? 1 : 5);
  return mergeAxes(graph, graph.transpose(images, order), channelAxis, 3);
}

Value depthToSpace(GraphBuilder &graph, Value images, int64_t channelAxis, int64_t block,
                   bool isChannelMajor) {
  if (!checkBlock(graph, block))
    return images;
  Expr channels = floorDiv(graph.extent(images, channelAxis), block * block);
  images =
      reshapeAxes(graph, images, channelAxis, 1,
                  isChannelMajor ? Shape{channels, block, block} : Shape{block, block, channels});
  int64_t height = channelAxis == 1 ? 4 : 1, row = channelAxis + isChannelMajor;
  SmallVector<int64_t> order{0, height, row, height + 1, row + 1};
  order.insert(channelAxis == 1 ? order.begin() + 1 : order.end(),
               isChannelMajor ? channelAxis : channelAxis + 2);
  int64_t first = channelAxis == 1 ? 2 : 1;
  return mergeAxes(graph, mergeAxes(graph, graph.transpose(images, order), first + 2, 2), first, 2);
}

} // namespace tenon
