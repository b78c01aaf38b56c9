// Walks from values back to their producers with a work list, since models can be very deep.
#include "compiler/autodiff/Replay.h"

namespace tenon::autodiff {

static llvm::SetVector<Operation *> collectProducers(mlir::Block &block, ValueRange values,
                                                     const mlir::IRMapping &known) {
  llvm::SetVector<Operation *> ops;
  auto visit = [&](Value value) {
    if (Operation *op = value.getDefiningOp();
        op && op->getBlock() == &block && !known.contains(value))
      ops.insert(op);
  };
  llvm::for_each(values, visit);
  for (size_t next = 0; next < ops.size(); ++next)
    llvm::for_each(getDependencies(ops[next]), visit);
  return ops;
}

llvm::DenseSet<Operation *> findProducers(mlir::Block &block, ValueRange values) {
  return {llvm::from_range, collectProducers(block, values, {})};
}

void replay(mlir::OpBuilder &builder, mlir::Block &block, ValueRange values,
            mlir::IRMapping &known) {
  auto ops = collectProducers(block, values, known).takeVector();
  llvm::sort(ops, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  for (Operation *op : ops)
    builder.clone(*op, known);
}

} // namespace tenon::autodiff
