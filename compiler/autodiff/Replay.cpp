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

SmallVector<mlir::OpOperand *> findUses(Operation *op, mlir::Block &block) {
  SmallVector<mlir::OpOperand *> uses;
  op->walk([&](Operation *user) {
    for (mlir::OpOperand &use : user->getOpOperands())
      if (use.get().getParentBlock() == &block)
        uses.push_back(&use);
  });
  return uses;
}

bool mentions(Operation *op, const Sizes &sizes) {
  return !sizes.empty() && op->walk([&](Operation *inner) {
                               return sizes.occurIn(inner) ? mlir::WalkResult::interrupt()
                                                           : mlir::WalkResult::advance();
                             }).wasInterrupted();
}

void replayInto(mlir::Block &derived, mlir::Block &primal, mlir::IRMapping &known,
                mlir::OpBuilder &builder) {
  mlir::OpBuilder::InsertionGuard guard(builder);
  auto ops = llvm::to_vector(llvm::make_pointer_range(derived));
  for (SizeOp size : primal.getOps<SizeOp>()) {
    replay(builder, primal, size.getValue(), known);
    builder.clone(*size, known);
  }
  for (RequireOp require : primal.getOps<RequireOp>())
    builder.clone(*require);
  for (Operation *op : ops) {
    builder.setInsertionPoint(op);
    for (mlir::OpOperand *use : findUses(op, primal)) {
      replay(builder, primal, use->get(), known);
      use->set(known.lookup(use->get()));
    }
  }
}

} // namespace tenon::autodiff
