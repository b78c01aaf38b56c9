// Turns the bounds of a slice into conditions on the dimensions alone.
#include "compiler/import/graph/SliceBounds.h"

namespace tenon::graph {
namespace {

/// An expression without counters that is negative only if `margin` is in some iteration, and then
/// always. Nothing if that cannot be told.
std::optional<Expr> getWorstMargin(const Expr &margin, ArrayRef<Loop> loops) {
  Expr ranged = margin;
  for (auto [id, loop] : llvm::enumerate(loops))
    ranged = ranged.substitute(loop.iteration.getSymbol(), Expr::index(id, *loop.count));
  if (provablyNonNegative(ranged))
    return 0;

  // What is linear in a counter is least in the first iteration or in the last.
  Expr worst = margin;
  for (const Loop &loop : loops)
    worst = worst.substitute(loop.iteration.getSymbol(), 0);
  Expr skipped = -1;
  for (auto [id, loop] : llvm::enumerate(loops)) {
    std::optional<Expr> stride = ranged.getStride(id);
    if (!stride || stride->getIndexMask())
      return std::nullopt;
    worst += min(*stride * (*loop.count - 1), 0);
    skipped = max(skipped, -*loop.count);
  }
  return loops.empty() ? worst : max(skipped, worst);
}

} // namespace

void requireSliceInside(GraphBuilder &graph, ShapeRef input, ShapeRef starts, Axes steps,
                        ShapeRef shape, ArrayRef<Loop> allLoops) {
  // The counter of a loop that may end early stays, to be checked in each iteration.
  auto loops =
      llvm::filter_to_vector(allLoops, [](const Loop &loop) { return loop.count.has_value(); });
  for (auto [axis, extent, start, step, count] : llvm::enumerate(input, starts, steps, shape)) {
    Expr last = start + (count - 1) * step;
    std::optional<Expr> below = getWorstMargin(step > 0 ? start : last, loops);
    std::optional<Expr> above = getWorstMargin(extent - 1 - (step > 0 ? last : start), loops);
    if (!below || !above) {
      graph.fail("cannot tell whether the start on axis {0} stays inside the input in every "
                 "iteration; make it linear in the counter, or use take",
                 axis);
      return;
    }
    Expr isInside = max(-count, min(*below, *above));
    if (provablyNonNegative(*below) && provablyNonNegative(*above))
      continue;
    if (loops.empty())
      graph.require(isInside,
                    "the slice takes elements {0} to {1} of axis " + Twine(axis) +
                        ", which has extent {2}",
                    {start, last, extent});
    else
      graph.require(isInside,
                    "in some iteration the slice reaches outside axis " + Twine(axis) +
                        ", which has extent {0}",
                    extent);
  }
}

} // namespace tenon::graph
