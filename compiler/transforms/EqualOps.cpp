// MLIR's own pass does not hash regions, and so compares each if with all others on its condition.
#include "compiler/transforms/EqualOps.h"

#include "compiler/dialect/Sizes.h"
#include "compiler/transforms/Rewriting.h"

namespace tenon {
namespace {

struct OpInfo : llvm::DenseMapInfo<Operation *> {
  using Equivalence = mlir::OperationEquivalence;

  static unsigned getHashValue(Operation *op) {
    auto hashOperand = [&](Value value) {
      bool isInner = op->isAncestor(value.getParentBlock()->getParentOp());
      return isInner ? llvm::hash_code(0) : hash_value(value);
    };
    llvm::hash_code hash(0);
    op->walk([&](Operation *each) {
      hash = llvm::hash_combine(hash, Equivalence::computeHash(each, hashOperand,
                                                               Equivalence::ignoreHashValue,
                                                               Equivalence::IgnoreLocations));
    });
    return hash;
  }

  static bool isEqual(Operation *lhs, Operation *rhs) {
    for (Operation *special : {getEmptyKey(), getTombstoneKey()})
      if (lhs == special || rhs == special)
        return lhs == rhs;
    return lhs == rhs || Equivalence::isEquivalentTo(lhs, rhs, Equivalence::IgnoreLocations);
  }
};

/// `known` has the ops before `block`, and has just those again afterwards.
void mergeIn(mlir::Block &block, llvm::DenseSet<Operation *, OpInfo> &known) {
  SmallVector<Operation *> added;
  for (Operation &op : llvm::make_early_inc_range(block.without_terminator())) {
    for (mlir::Region &region : op.getRegions())
      mergeIn(region.front(), known);
    if (!mlir::isMemoryEffectFree(&op))
      continue;
    auto [earlier, isNew] = known.insert(&op);
    if (isNew) {
      added.push_back(&op);
      continue;
    }
    if (isa<mlir::UnknownLoc>((*earlier)->getLoc()))
      (*earlier)->setLoc(op.getLoc());
    op.replaceAllUsesWith(*earlier);
    op.erase();
  }
  for (Operation *op : added)
    known.erase(op);
}

} // namespace

void mergeEqualOps(FuncOp function) {
  do {
    eraseDeadOps(function.front());
  } while (eraseUnusedSizes(function));
  llvm::DenseSet<Operation *, OpInfo> known;
  mergeIn(function.front(), known);
}

} // namespace tenon
