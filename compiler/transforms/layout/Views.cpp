// Strides of views, and the copies and constants that take the place of awkward ones.
#include "compiler/transforms/layout/Views.h"

#include "compiler/dialect/IndexMaps.h"
#include "compiler/dialect/Reducing.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/reference/Evaluator.h"
#include "compiler/transforms/Rewriting.h"

namespace tenon {

SmallVector<std::optional<Expr>> getStrides(Value value) {
  Element source = resolveViews({value, makeIndices(shapeOf(value))});
  Expr address = dot(source.index, rowMajorStrides(shapeOf(source.tensor)));
  return llvm::map_to_vector(llvm::seq(unsigned(rankOf(value))),
                             [&](unsigned axis) { return address.getStride(axis); });
}

bool isWeight(Value value) {
  Value source = value;
  for (; source.getDefiningOp<View>(); source = source.getDefiningOp()->getOperand(0))
    if (auto slice = source.getDefiningOp<SliceOp>();
        !getStaticShape(shapeOf(source)) || (slice && !getStaticShape(slice.getStarts())))
      return false;
  return source.getDefiningOp<ConstantOp>() &&
         typeOf(value).getElementCount().evaluateAt(genericExtent) <=
             typeOf(source).getElementCount().evaluateAt(genericExtent);
}

std::optional<HostTensor> readWeight(Value value) {
  return isWeight(value) ? llvm::expectedToOptional(evaluateViews(value)) : std::nullopt;
}

Value copyDensely(Value value) {
  mlir::OpBuilder builder(value.getContext());
  builder.setInsertionPointAfterValue(value);
  return CopyOp::create(builder, value.getLoc(), value.getType(), value);
}

void cutLongViewChains(FuncOp function) {
  constexpr int maxChainWeight = 32, reshapeWeight = 6;
  llvm::DenseMap<Value, int> weights;
  for (Operation *view : listOps(function)) {
    if (!isa<View>(view))
      continue;
    int weight = weights.lookup(view->getOperand(0));
    if (weight >= maxChainWeight) {
      view->setOperand(0, copyDensely(view->getOperand(0)));
      weight = 0;
    }
    weights[view->getResult(0)] = weight + (isa<ReshapeOp>(view) ? reshapeWeight : 1);
  }
}

void foldTransposedWeights(FuncOp function, const llvm::DenseSet<Value> &kept) {
  mlir::OpBuilder builder(function);
  for (Operation *op : listOps(function)) {
    auto transpose = dyn_cast<TransposeOp>(op);
    if (!transpose || kept.contains(transpose))
      continue;
    builder.setInsertionPoint(op);
    if (std::optional<HostTensor> tensor = readWeight(transpose))
      transpose.replaceAllUsesWith(GraphBuilder(builder, op->getLoc()).constant(*tensor));
  }
}

Expr countIndexedElements(Value value) {
  // A gather has a coordinate for each axis, and those that only repeat are in no address.
  if (auto broadcast = value.getDefiningOp<BroadcastOp>();
      broadcast && llvm::all_of(value.getUses(), [](mlir::OpOperand &use) {
        return isa<GatherOp>(use.getOwner()) && use.getOperandNumber() == 0;
      })) {
    Expr count = product(shapeOf(broadcast.getInput()));
    for (const Expr &extent : shapeOf(value))
      count = max(count, extent);
    return count;
  }
  // Where the matrices of a batch share an operand, no index runs over all of its repeats.
  bool isShared =
      value.getDefiningOp<BroadcastOp>() && llvm::all_of(value.getUsers(), [](Operation *user) {
        return isa<Product>(user) && getReductionExtents(user).size() == 1;
      });
  return product(isShared ? shapeOf(value).take_back(2) : shapeOf(value));
}

} // namespace tenon
