// Fusion may put off a read until a later kernel wants it. So a tensor can be overwritten only if
// all that has been read of it is stored by then.
#include "compiler/transforms/fusion/Overwrites.h"

#include "compiler/dialect/ScheduleOps.h"

#include "mlir/IR/Builders.h"

namespace tenon::fusion {

bool servesOnlyItsUser(Value value) {
  // These ops hand their place on to their operands.
  while (value.hasOneUse() && llvm::isa_and_present<ReshapeOp, TransposeOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value.hasOneUse() && !llvm::isa_and_present<ConcatOp, PadOp>(value.getDefiningOp());
}

Value getOverwrittenResult(mlir::OpOperand &use) {
  return use.getOwner()->getResult(use.getOperandNumber());
}

/// Adds the gathers, slices and reductions that read the operand of `overwrite`. Fails if anything
/// else does, or if one comes too late.
static bool listReaders(mlir::OpOperand &overwrite, SmallVector<Operation *> &readers) {
  Operation *writer = overwrite.getOwner();
  SmallVector<Value> views{overwrite.get()};
  while (!views.empty())
    for (mlir::OpOperand &use : views.pop_back_val().getUses()) {
      Operation *user = use.getOwner();
      if (&use == &overwrite)
        continue;
      if (user->getBlock() != writer->getBlock() || !user->isBeforeInBlock(writer))
        return false;
      if (isa<ReshapeOp, TransposeOp>(user))
        views.push_back(user->getResult(0));
      else if (isa<GatherOp, SliceOp, ReduceOp>(user))
        readers.push_back(user);
      else
        return false;
    }
  return true;
}

/// The operand whose place `value` could take over, or null.
static mlir::OpOperand *findOverwrite(Value value) {
  if (auto scatter = value.getDefiningOp<ScatterOp>())
    return &scatter.getInputMutable();
  auto loop = value.getDefiningOp<LoopOp>();
  unsigned position = loop ? cast<mlir::OpResult>(value).getResultNumber() : 0;
  return loop && position < loop.getInitial().size() ? &loop->getOpOperand(position) : nullptr;
}

SmallVector<mlir::OpOperand *> prepareOverwrites(LoopOp loop, size_t position) {
  mlir::Block *body = loop.getBody();
  Value value = body->getTerminator()->getOperand(position);
  // A scalar may be a condition, which has a buffer of its own.
  if (rankOf(value) == 0)
    return {};
  SmallVector<mlir::OpOperand *> overwrites;
  SmallVector<Operation *> readers;
  while (value != body->getArgument(position)) {
    mlir::OpOperand *use = value.getParentBlock() == body ? findOverwrite(value) : nullptr;
    if (!use || !listReaders(*use, readers))
      return {};
    overwrites.push_back(use);
    value = use->get();
  }
  for (Operation *reader : readers) {
    mlir::OpBuilder builder(reader->getNextNode());
    Value part = reader->getResult(0);
    auto copy = CopyOp::create(builder, reader->getLoc(), part.getType(), part);
    part.replaceAllUsesExcept(copy, copy);
  }
  return overwrites;
}

} // namespace tenon::fusion
