// A gather whose indices are evenly spaced and known at compile time is a view.
#include "compiler/transforms/simplify/Rules.h"

namespace tenon::simplify {
namespace {

/// No extent comes near this, and sums of a few such numbers do not wrap.
constexpr double maxIndex = 0x1p48;

/// Element `position` of a constant whose elements are in arithmetic progression.
std::optional<Expr> readProgression(const HostTensor &tensor, const Expr &position) {
  int64_t count = tensor.getElementCount();
  auto isTooLarge = [&](int64_t at) { return std::abs(tensor.getDouble(at)) > maxIndex; };
  if (count == 0 || isTooLarge(0) || isTooLarge(count > 1))
    return std::nullopt;
  int64_t first = tensor.getInteger(0), step = tensor.getInteger(count > 1) - first;
  for (int64_t at : llvm::seq<int64_t>(1, count))
    if (isTooLarge(at) || tensor.getInteger(at) - tensor.getInteger(at - 1) != step)
      return std::nullopt;
  return first + position * step;
}

/// An element of an index tensor as an expression over its coordinates. `depth` bounds how many
/// sums are looked through, as in the positions `past + iota`.
std::optional<Expr> readIndex(const Element &wanted, unsigned depth = 2) {
  auto [tensor, index] = resolveViews(wanted);
  if (auto iota = tensor.getDefiningOp<IotaOp>())
    return index[iota.getAxis()];
  if (auto dims = tensor.getDefiningOp<DimsOp>(); dims && llvm::all_equal(dims.getValues()))
    return dims.getValues().empty() ? std::nullopt : std::optional(dims.getValues()[0]);
  if (auto constant = tensor.getDefiningOp<ConstantOp>())
    return readProgression(getTensor(constant), dot(index, rowMajorStrides(shapeOf(tensor))));
  MapOp sum = matchMap(tensor, Function::Add);
  if (!sum || depth == 0 || elementTypeOf(sum) != ElementType::I64)
    return std::nullopt;
  std::optional<Expr> a = readIndex({sum.getInputs()[0], index}, depth - 1);
  std::optional<Expr> b = readIndex({sum.getInputs()[1], index}, depth - 1);
  return a && b ? std::optional(*a + *b) : std::nullopt;
}

/// How a gather walks along one axis of its input.
struct Walk {
  Expr start, count = 1;
  int64_t step = 1;
  /// The axis of the result that it advances with, or -1.
  int64_t resultAxis = -1;
  /// The index, as the model gave it, that comes nearest to being out of range, and what must not
  /// be negative for it to be in range.
  Expr riskiestIndex, slack;
};

std::optional<Walk> matchWalk(GatherOp gather, Value indices, const Expr &extent) {
  ShapeRef shape = shapeOf(indices);
  std::optional<Expr> index = readIndex({indices, makeIndices(shape)});
  std::optional<Layout> layout = index ? Layout::fromAddress(*index, shape) : std::nullopt;
  if (!layout)
    return std::nullopt;
  Walk walk{.start = layout->offset};
  for (auto [axis, stride] : llvm::enumerate(layout->strides)) {
    if (stride == 0)
      continue;
    if (walk.resultAxis >= 0 || !stride.isConstant())
      return std::nullopt;
    walk = {walk.start, shape[axis], stride.getConstantTerm(), int64_t(axis)};
  }
  Expr lowest = walk.start, highest = walk.start + (walk.count - 1) * walk.step;
  if (walk.step < 0)
    std::swap(lowest, highest);
  Expr bounded = withCounterRanges(*index, gather);
  if (provablyNonNegative(bounded)) {
    std::tie(walk.riskiestIndex, walk.slack) = std::pair(highest, extent - 1 - highest);
  } else if (provablyLess(bounded, 0)) {
    std::tie(walk.riskiestIndex, walk.slack) = std::pair(lowest, extent + lowest);
    walk.start += extent;
  } else {
    return std::nullopt;
  }
  if (provablyNonNegative(withCounterRanges(walk.slack, gather)))
    walk.slack = 0;
  if (provablyLess(walk.slack, 0) || dependsOnIteration(walk.slack, gather))
    return std::nullopt;
  return walk;
}

Value gatherAsView(GatherOp gather, GraphBuilder &graph) {
  ShapeRef extents = shapeOf(gather.getInput()), shape = shapeOf(gather);
  SmallVector<Walk> walks;
  Shape distinct(shape.size(), 1);
  auto indices = gather.getIndices().begin();
  for (auto [axis, extent] : llvm::zip_equal(gather.getAxes(), extents)) {
    std::optional<Walk> walk = axis < 0 ? matchWalk(gather, *indices++, extent)
                                        : Walk{.count = shape[axis], .resultAxis = axis};
    // Two axes that advance together read a diagonal.
    if (!walk ||
        (walk->resultAxis >= 0 && std::exchange(distinct[walk->resultAxis], walk->count) != 1))
      return {};
    walks.push_back(*walk);
  }

  Shape starts, counts;
  SmallVector<int64_t> steps;
  for (auto [axis, walk] : llvm::enumerate(walks)) {
    // A gather of no elements has no index to be out of range.
    if (!provablyNonNegative(walk.slack))
      graph.require(max(walk.slack, -product(shape)),
                    "index {0} is out of range for axis " + Twine(axis) + ", which has extent {1}",
                    {walk.riskiestIndex, extents[axis]});
    starts.push_back(walk.start);
    counts.push_back(walk.count);
    steps.push_back(walk.step);
  }
  // Axes that are read at one place can be anywhere, so only the others are put in order.
  auto order = llvm::to_vector(llvm::seq(int64_t(walks.size())));
  auto advancing =
      llvm::filter_to_vector(order, [&](int64_t a) { return walks[a].resultAxis >= 0; });
  auto sorted = advancing;
  llvm::sort(sorted,
             [&](int64_t a, int64_t b) { return walks[a].resultAxis < walks[b].resultAxis; });
  for (auto [place, axis] : llvm::zip_equal(advancing, sorted))
    order[place] = axis;
  Value view = graph.transpose(graph.slice(gather.getInput(), starts, steps, counts), order);
  return graph.broadcast(graph.reshape(view, distinct), shape);
}

} // namespace

void addGatherRules(Rules &rules) { rules.add(gatherAsView); }

} // namespace tenon::simplify
