// The index arithmetic of a window that runs backwards.
#include "compiler/dialect/BackwardWindows.h"

namespace tenon {

SmallVector<int64_t> limitStrides(Axes strides, ShapeRef extents) {
  SmallVector<int64_t> limited;
  for (auto [stride, extent] : llvm::zip(strides, extents))
    limited.push_back(std::clamp<int64_t>(extent.getConstant().value_or(stride), 1, stride));
  return limited;
}

Phases::Phases(int64_t span, int64_t stride, const Expr &origin, const Expr &extent)
    : span(span), stride(stride), origin(origin), extent(extent),
      firstBlock(floorDiv(origin, stride)), blocks(ceilDiv(origin + extent, stride) - firstBlock) {}

SmallVector<PhaseRun, 2> Phases::getRuns() const {
  int64_t longer = span - (getTaps() - 1) * stride;
  SmallVector<PhaseRun, 2> runs{{0, longer, getTaps()}};
  if (longer < getCount())
    runs.push_back({longer, getCount() - longer, getTaps() - 1});
  return runs;
}

Value Phases::align(GraphBuilder &graph, Value positions, int64_t axis) const {
  return padAxis(graph, positions, axis, getTaps() - 1 - firstBlock,
                 firstBlock + blocks - graph.extent(positions, axis));
}

Value Phases::select(GraphBuilder &graph, Value aligned, int64_t axis, const PhaseRun &run) const {
  return graph.sliceAxis(aligned, axis, getTaps() - run.taps, blocks + run.taps - 1);
}

Value Phases::interleave(GraphBuilder &graph, Value phases, int64_t axis) const {
  phases = padAxis(graph, phases, axis + 1, 0, stride - getCount());
  Value coordinates = reshapeAxes(graph, phases, axis, 2, blocks * stride);
  return graph.sliceAxis(coordinates, axis, origin - firstBlock * stride, extent);
}

namespace {

/// One convolution for each combination of runs of phases, with the phases as further channels.
struct BackwardConvolution {
  GraphBuilder &graph;
  Value filter;
  Axes strides, dilations;
  int64_t groups;
  ShapeRef origins, extents;
  int64_t rank = std::ssize(strides);
  /// Of the axes that have a stride.
  SmallVector<std::optional<Phases>, 2> phases{};

  Value build(Value input) {
    for (int64_t axis : llvm::seq(rank))
      input = prepareAxis(axis, input);
    if (graph.hasFailed())
      return input;
    // [N, (blocks, phases)..., groups, channels of a group]
    Value result = convolveRuns(input, filter, 0);
    for (auto [axis, along] : llvm::enumerate(phases))
      if (along)
        result = along->interleave(graph, result, int64_t(axis) + 1);
      else
        result = graph.squeeze(result, int64_t(axis) + 2);
    return mergeAxes(graph, result, rank + 1, 2);
  }

  /// Pads the input so that the reversed window fits at every wanted coordinate.
  Value prepareAxis(int64_t axis, Value input) {
    Expr origin = origins[axis], extent = extents[axis];
    Expr span = (graph.extent(filter, axis) - 1) * dilations[axis] + 1;
    int64_t stride = strides[axis];
    if (stride > 1 && span.isConstant() && span == graph.extent(filter, axis)) {
      phases.push_back(Phases(span.getConstantTerm(), stride, origin, extent));
      return phases.back()->align(graph, input, axis + 1);
    }
    // A window of dynamic size has no phases that could be listed, and those of a dilated one have
    // gaps.
    if (stride > 1)
      input = spread(graph, input, axis + 1, stride);
    phases.emplace_back();
    return padAxis(graph, input, axis + 1, span - 1 - origin,
                   origin + extent - graph.extent(input, axis + 1));
  }

  /// The window's axes before `axis` have been turned into [taps, phases] already.
  Value convolveRuns(Value input, Value taps, int64_t axis) {
    if (axis == rank)
      return convolve(input, taps);
    int64_t at = 2 * axis, stride = strides[axis];
    if (!phases[axis])
      return convolveRuns(input, graph.unsqueeze(reverse(graph, taps, at), at + 1), axis + 1);
    SmallVector<Value> parts;
    for (const PhaseRun &run : phases[axis]->getRuns()) {
      Value part = phases[axis]->select(graph, input, axis + 1, run);
      parts.push_back(convolveRuns(part, selectTaps(taps, at, stride, run), axis + 1));
    }
    return graph.concat(parts, at + 2);
  }

  /// Turns axis `at` into the run's [taps, phases], last tap first.
  Value selectTaps(Value taps, int64_t at, int64_t stride, const PhaseRun &run) {
    int64_t lastTap = run.first + (run.taps - 1) * stride;
    if (run.count == 1)
      return graph.unsqueeze(graph.sliceAxis(taps, at, lastTap, run.taps, -stride), at + 1);
    if (run.taps == 1)
      return graph.unsqueeze(graph.sliceAxis(taps, at, run.first, run.count), at);
    taps = padAxis(graph, taps, at, 0, run.taps * stride - graph.extent(taps, at));
    taps = reshapeAxes(graph, taps, at, 1, {run.taps, stride});
    return reverse(graph, graph.sliceAxis(taps, at + 1, run.first, run.count), at);
  }

  /// `taps` is [(taps, phases)..., channels of a group, features].
  Value convolve(Value input, Value taps) {
    Expr channels = graph.extent(taps, -2), features = floorDiv(graph.extent(taps, -1), groups);
    taps = reshapeAxes(graph, taps, 2 * rank + 1, 1, {groups, features});
    SmallVector<int64_t> order, interleaving{0};
    Shape columns{groups};
    for (int64_t axis : llvm::seq(rank))
      order.push_back(2 * axis);
    order.append({2 * rank + 2, 2 * rank + 1});
    for (int64_t axis : llvm::seq(rank)) {
      order.push_back(2 * axis + 1);
      columns.push_back(graph.extent(taps, 2 * axis + 1));
      interleaving.append({axis + 1, rank + 2 + axis});
    }
    order.push_back(2 * rank);
    columns.push_back(channels);
    interleaving.append({rank + 1, 2 * rank + 2});
    taps = reshapeAxes(graph, graph.transpose(taps, order), rank + 1, rank + 2, product(columns));
    Value result = graph.conv(input, taps, SmallVector<int64_t>(rank, 1), dilations, groups);
    return graph.transpose(reshapeAxes(graph, result, rank + 1, 1, columns), interleaving);
  }
};

} // namespace

Value convolveBackwards(GraphBuilder &graph, Value positions, Value filter, Axes strides,
                        Axes dilations, int64_t groups, ShapeRef origin, ShapeRef extents) {
  return BackwardConvolution{graph, filter, strides, dilations, groups, origin, extents}.build(
      positions);
}

} // namespace tenon
