// Which contractions are tiled, and what their tiles stream.
#include "compiler/transforms/Contractions.h"

#include "compiler/dialect/Reductions.h"

namespace tenon {

/// Fewer columns in a group would leave most of each vector empty.
constexpr int64_t minGroupColumns = 4;

bool suitsTiles(Operation *op) {
  ShapeRef shape = shapeOf(op->getResult(0));
  int64_t groups = getGroupCount(op), columns = shape.back().estimate() / groups;
  if (columns < (groups > 1 ? minGroupColumns : 2) || product(getReductionExtents(op)) == 0 ||
      product(shape) == 0)
    return false;
  // One row times a transposed matrix is a set of dot products over contiguous memory.
  Value rhs = op->getOperand(1);
  return !isa<MatMulOp>(op) || shape[shape.size() - 2] != 1 ||
         stripViews(rhs).getDefiningOp<ConstantOp>() || getStrides(rhs).back() == Expr(1);
}

Value getSharedMatrix(Operation *op, Value rhs) {
  auto broadcast = rhs.getDefiningOp<BroadcastOp>();
  size_t batchRank = isa<MatMulOp>(op) ? rankOf(rhs) - 2 : 0;
  return broadcast && shapeOf(broadcast.getInput()).drop_front(batchRank) ==
                          shapeOf(rhs).drop_front(batchRank)
             ? broadcast.getInput()
             : rhs;
}

} // namespace tenon
