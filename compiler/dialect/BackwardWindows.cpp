// The index arithmetic of a window that runs backwards.
#include "compiler/autodiff/rules/Phases.h"

namespace tenon::autodiff {

WindowSource::WindowSource(Value input, const Sweep &sweep) : value(input), origin(rankOf(input)) {
  if (auto pad = input.getDefiningOp<PadOp>(); pad && !sweep.wants(pad.getFill())) {
    value = pad.getInput();
    origin = Shape(pad.getLow());
  }
}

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

} // namespace tenon::autodiff
