// Moves broadcasts below views and maps, so that work is done once for each distinct element and
// other rules find a broadcast directly under its user.
#include "compiler/transforms/simplify/Rules.h"

namespace tenon::simplify {
namespace {

Value sinkBelowTranspose(TransposeOp transpose, GraphBuilder &graph) {
  Value input = transpose.getInput();
  return peelBroadcast(input) == input
             ? Value()
             : transposeUnderBroadcast(graph, input, transpose.getPermutation());
}

Value sinkBelowSlice(SliceOp slice, GraphBuilder &graph) {
  Value source = peelBroadcast(slice.getInput());
  if (source == slice.getInput())
    return {};
  Shape starts(slice.getStarts()), shape(shapeOf(slice));
  SmallVector<int64_t> steps(slice.getSteps());
  for (auto [axis, extent] : llvm::enumerate(shapeOf(source)))
    if (extent == 1)
      std::tie(starts[axis], steps[axis], shape[axis]) = std::tuple(0, 1, 1);
  return graph.broadcast(graph.slice(source, starts, steps, shape), shapeOf(slice));
}

/// Possible unless the reshape merges a repeated axis with one that is not.
Value sinkBelowReshape(ReshapeOp reshape, GraphBuilder &graph) {
  Value input = reshape.getInput(), source = peelBroadcast(input);
  if (source == input)
    return {};
  Shape shape(rankOf(reshape), 1);
  if (countElements(source) != 1) {
    auto groups = groupReshapedAxes(shapeOf(input), shapeOf(reshape));
    if (!groups)
      return {};
    for (const AxisGroup &group : *groups) {
      if (llvm::all_of(group.from, [&](int64_t axis) { return shapeOf(source)[axis] == 1; }))
        continue;
      for (int64_t axis : group.from)
        if (shapeOf(source)[axis] != shapeOf(input)[axis])
          return {};
      for (int64_t axis : group.to)
        shape[axis] = shapeOf(reshape)[axis];
    }
  }
  return graph.broadcast(graph.reshape(source, shape), shapeOf(reshape));
}

Value sinkBelowMap(MapOp map, GraphBuilder &graph) {
  Shape shape(rankOf(map), 1);
  for (Value input : map.getInputs())
    for (auto [extent, own] : llvm::zip_equal(shape, shapeOf(peelBroadcast(input))))
      if (own != 1)
        extent = own;
  if (ShapeRef(shape) == shapeOf(map))
    return {};
  SmallVector<Value> inputs;
  for (Value input : map.getInputs())
    inputs.push_back(graph.broadcast(peelBroadcast(input), shape));
  return graph.broadcast(remap(graph, map, inputs), shapeOf(map));
}

} // namespace

void addBroadcastRules(Rules &rules) {
  rules.add(sinkBelowTranspose, sinkBelowSlice, sinkBelowReshape, sinkBelowMap);
}

} // namespace tenon::simplify
