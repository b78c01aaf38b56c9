// Grows an epilogue forwards from its contraction, as far as the maps that use it come together
// again in one value.
#include "compiler/transforms/fusion/Epilogues.h"

#include "compiler/dialect/Reducing.h"

#include <set>

namespace tenon {

static constexpr size_t maxEpilogueOps = 48;

/// Whether only pools and reductions read the result of `op`. They can widen what they read by
/// themselves, so a wider copy of it would only take room.
static bool isOnlyPooled(Operation *op) {
  Value value = op->getResult(0);
  while (value.hasOneUse() && isa<View>(*value.user_begin()))
    value = value.user_begin()->getResult(0);
  return llvm::all_of(value.getUsers(), llvm::IsaPred<PoolOp, ReduceOp>);
}

llvm::DenseMap<Operation *, Operation *> findEpilogues(mlir::Block &block) {
  llvm::DenseMap<Operation *, Operation *> lastOps;
  auto isBefore = [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); };
  // Where two contractions meet in a sum, the later one takes it, so that the earlier one's
  // operands do not have to stay alive until then.
  for (Operation &contraction : llvm::reverse(block)) {
    if (!isa<Tiled>(&contraction))
      continue;
    SmallVector<Operation *> members;
    size_t closedCount = 0, bytesCount = 0;
    std::set<Operation *, decltype(isBefore)> users({&contraction}, isBefore);
    do {
      Operation *next = users.extract(users.begin()).value();
      members.push_back(next);
      if (users.empty())
        closedCount = members.size();
      if (users.empty() && getByteSize(elementTypeOf(next->getResult(0))) == 1)
        bytesCount = members.size();
      for (Operation *user : next->getUsers())
        users.insert(block.findAncestorOpInBlock(*user));
    } while (!users.empty() && members.size() < maxEpilogueOps && isa<MapOp>(*users.begin()) &&
             !lastOps.contains(*users.begin()));
    if (closedCount < members.size())
      remark(members[closedCount], "map is not fused into the product before it: the product's "
                                   "result has another use, and would have to be stored as well");
    if (bytesCount && isOnlyPooled(members[closedCount - 1]))
      closedCount = bytesCount;
    for (Operation *member : ArrayRef(members).take_front(closedCount))
      lastOps[member] = members[closedCount - 1];
  }
  return lastOps;
}

} // namespace tenon
