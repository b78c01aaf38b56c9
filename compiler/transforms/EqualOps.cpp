// MLIR's own pass does not hash regions, and so compares each if with all others on its condition.
#include "compiler/transforms/EqualOps.h"

#include "compiler/dialect/Sizes.h"
#include "compiler/transforms/Rewriting.h"

#include <unordered_set>

namespace tenon {
namespace {

using Equivalence = mlir::OperationEquivalence;

struct Hash {
  size_t operator()(Operation *op) const {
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
};

struct IsEqual {
  bool operator()(Operation *a, Operation *b) const {
    return a == b || Equivalence::isEquivalentTo(a, b, Equivalence::IgnoreLocations);
  }
};

using Ops = std::unordered_set<Operation *, Hash, IsEqual>;

/// `known` has the ops before `block`, and has just those again afterwards.
void mergeIn(mlir::Block &block, Ops &known) {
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
  Ops known;
  mergeIn(function.front(), known);
}

} // namespace tenon
