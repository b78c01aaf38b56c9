// Small facilities that the graph passes share for looking at views and rebuilding ops.
#include "compiler/transforms/Rewriting.h"

#include "compiler/dialect/Constants.h"
#include "compiler/dialect/IndexMaps.h"

namespace tenon {

void eraseDeadOps(mlir::Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (mlir::isOpTriviallyDead(&op))
      op.erase();
    else
      for (mlir::Region &region : op.getRegions())
        eraseDeadOps(region.front());
  }
}

SmallVector<Operation *> listOps(FuncOp function) {
  SmallVector<Operation *> ops;
  function.front().walk<mlir::WalkOrder::PreOrder>([&](Operation *op) { ops.push_back(op); });
  return ops;
}

SmallVector<Value> getSuccessors(mlir::OpOperand &use) {
  Operation *user = use.getOwner();
  unsigned position = use.getOperandNumber();
  if (!isa<YieldOp, LoopOp>(user))
    return user->getResults();
  Operation *owner = isa<YieldOp>(user) ? user->getParentOp() : user;
  SmallVector<Value> successors{owner->getResult(position)};
  if (auto loop = dyn_cast<LoopOp>(owner); loop && position < loop.getInitial().size())
    successors.push_back(loop.getRegion().getArgument(position));
  return successors;
}

Operation *cloneWith(mlir::OpBuilder &builder, Operation *op, ValueRange operands, ShapeRef shape,
                     std::optional<ElementType> type) {
  Operation *copy = op->clone();
  copy->setOperands(operands);
  Value result = copy->getResult(0);
  result.setType(TensorType::get(op->getContext(), type.value_or(elementTypeOf(result)), shape));
  return builder.insert(copy);
}

MapOp matchMap(Value value, Function function) {
  auto map = value ? value.getDefiningOp<MapOp>() : nullptr;
  return map && map.getFunction() == function ? map : nullptr;
}

std::optional<double> matchNumber(Value value) {
  std::optional<HostTensor> splat = getSplat(value);
  return splat && !isComplex(splat->getElementType()) ? std::optional(splat->getDouble(0))
                                                      : std::nullopt;
}

Value peelBroadcast(Value value) {
  auto broadcast = value.getDefiningOp<BroadcastOp>();
  if (!broadcast)
    return value;
  for (auto [from, to] : llvm::zip_equal(shapeOf(broadcast.getInput()), shapeOf(value)))
    if (from != to && from != 1)
      return value;
  return broadcast.getInput();
}

int64_t countRepeats(Value value, int64_t axis) {
  constexpr int64_t mostRepeats = 1024;
  int64_t extent = shapeOf(value)[axis].getConstant().value_or(0);
  unsigned repeatId = rankOf(value);
  for (int64_t count = std::min(extent, mostRepeats); count > 1; --count) {
    if (extent % count != 0)
      continue;
    Shape index = makeIndices(shapeOf(value));
    index[axis] = Expr::index(axis, extent / count) * count + Expr::index(repeatId, count);
    if (!(getIndexMask(resolveViews({value, index}).index) >> repeatId & 1))
      return count;
  }
  return 1;
}

Value transposeUnderBroadcast(GraphBuilder &graph, Value value, Axes permutation) {
  return graph.broadcast(graph.transpose(peelBroadcast(value), permutation),
                         permute(shapeOf(value), permutation));
}

std::optional<SmallVector<AxisGroup>> groupReshapedAxes(ShapeRef from, ShapeRef to) {
  if (llvm::is_contained(from, 0) || llvm::is_contained(to, 0))
    return std::nullopt;
  SmallVector<AxisGroup> groups;
  auto fromRank = int64_t(from.size()), toRank = int64_t(to.size());
  for (int64_t fromEnd = 0, toEnd = 0; fromEnd < fromRank || toEnd < toRank;) {
    int64_t fromBegin = fromEnd, toBegin = toEnd;
    fromEnd += fromEnd < fromRank && from[fromEnd] == 1;
    toEnd += toEnd < toRank && to[toEnd] == 1;
    Expr fromSize = 1, toSize = 1;
    while (fromSize != toSize || (fromEnd == fromBegin && toEnd == toBegin)) {
      if (fromEnd < fromRank && (toEnd == toRank || fromSize.evaluateAt(genericExtent) <=
                                                        toSize.evaluateAt(genericExtent)))
        fromSize *= from[fromEnd++];
      else if (toEnd < toRank)
        toSize *= to[toEnd++];
      else
        return std::nullopt;
    }
    groups.push_back({llvm::seq(fromBegin, fromEnd), llvm::seq(toBegin, toEnd)});
  }
  return groups;
}

} // namespace tenon
