// A contiguous row is gathered in vectors. Two transpositions cost less than doing without.
#include "compiler/transforms/layout/GatheredViews.h"

#include "compiler/dialect/Estimator.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/layout/Views.h"

namespace tenon {

/// Whether all elements along the last axis have the same indices.
static bool takesRows(GatherOp gather) {
  return rankOf(gather) > 0 && !gather.getAxes().empty() &&
         gather.getAxes().back() == rankOf(gather) - 1 &&
         llvm::all_of(gather.getIndices(),
                      [](Value index) { return getStrides(index).back() == Expr(0); });
}

/// A kernel that wrote its results transposed would not have its vectors along the rows.
static void storeBeforeTransposes(ArrayRef<GatherOp> gathers) {
  llvm::SetVector<Operation *> rows(gathers.begin(), gathers.end());
  for (size_t next = 0; next < rows.size(); ++next)
    for (Operation *user : llvm::to_vector(rows[next]->getUsers())) {
      if (isa<MapOp>(user))
        rows.insert(user);
      else if (auto transpose = dyn_cast<TransposeOp>(user);
               transpose && transpose.getPermutation().back() != rankOf(transpose) - 1)
        user->setOperand(0, copyDensely(transpose.getInput()));
    }
}

void copyGatheredViews(FuncOp function) {
  constexpr int64_t minRow = 8, minReadsOfEach = 2;
  for (Operation *op : listOps(function)) {
    auto view = dyn_cast<TransposeOp>(op);
    if (!view || rankOf(view) == 0 || estimate(shapeOf(view).back(), op) < minRow ||
        getStrides(view).back() == Expr(1) || isWeight(view))
      continue;
    SmallVector<GatherOp> gathers;
    double reads = 0;
    for (mlir::OpOperand &use : op->getUses())
      if (auto gather = dyn_cast<GatherOp>(use.getOwner());
          gather && use.getOperandNumber() == 0 && takesRows(gather)) {
        gathers.push_back(gather);
        reads += double(estimateElements(gather));
      }
    if (gathers.empty() || reads < minReadsOfEach * double(estimateElements(view)))
      continue;
    Value copy = copyDensely(view);
    for (GatherOp gather : gathers)
      gather.getInputMutable().assign(copy);
    storeBeforeTransposes(gathers);
  }
}

} // namespace tenon
