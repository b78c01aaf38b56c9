// A contraction's kernel can apply maps to its result while that is in registers, but only maps of
// the result's own shape. So reshapes and transposes between the two move below the maps.
#include "compiler/transforms/simplify/Rules.h"

namespace tenon::simplify {
namespace {

// Searches are cut short so that the time for each op is bounded.
constexpr size_t maxMaps = 24;
constexpr unsigned maxViews = 4;

/// Whether `value` is the result of a contraction, or of maps applied directly to one.
bool isEpilogue(Value value) {
  SmallVector<Value> reached{value};
  for (size_t next = 0; next < reached.size(); ++next) {
    if (isContraction(reached[next]))
      return true;
    if (auto map = reached[next].getDefiningOp<MapOp>())
      for (Value input : map.getInputs())
        if (reached.size() < maxMaps && !input.getDefiningOp<View>() &&
            !llvm::is_contained(reached, input))
          reached.push_back(input);
  }
  return false;
}

/// How many reshapes and transposes lie between `value` and an epilogue in `block`; `maxViews` if
/// too many.
unsigned countViewsToEpilogue(Value value, mlir::Block *block) {
  unsigned count = 0;
  for (; count < maxViews && llvm::isa_and_present<ReshapeOp, TransposeOp>(value.getDefiningOp());
       ++count)
    value = value.getDefiningOp()->getOperand(0);
  return value.getParentBlock() == block && isEpilogue(value) ? count : maxViews;
}

/// Takes a view off the operand that is nearest to an epilogue, and so ends when one is in it.
Value sinkView(MapOp map, GraphBuilder &graph) {
  auto distances = llvm::map_to_vector(
      map.getInputs(), [&](Value input) { return countViewsToEpilogue(input, map->getBlock()); });
  const unsigned *nearest = llvm::min_element(distances);
  if (*nearest == 0 || *nearest == maxViews)
    return {};
  Operation *view = map.getInputs()[nearest - distances.begin()].getDefiningOp();
  auto transpose = dyn_cast<TransposeOp>(view);
  SmallVector<Value> inputs;
  for (Value input : map.getInputs())
    inputs.push_back(transpose
                         ? graph.transpose(input, invertPermutation(transpose.getPermutation()))
                         : graph.reshape(input, shapeOf(view->getOperand(0))));
  Value result = remap(graph, map, inputs);
  return transpose ? graph.transpose(result, transpose.getPermutation())
                   : graph.reshape(result, shapeOf(map));
}

} // namespace

void addEpilogueRules(Rules &rules) { rules.add(sinkView); }

} // namespace tenon::simplify
