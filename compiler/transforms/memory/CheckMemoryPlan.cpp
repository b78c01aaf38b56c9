// The checker of memory plans. It reads only the IR, and shares none of the planner's reasoning.
// Lying above is transitive, so at each step it is enough to prove it of live neighbours.
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/memory/Arena.h"

#include "tenon/abi.h"

#include <map>
#include <set>

namespace tenon {

#define GEN_PASS_DEF_CHECKMEMORYPLAN
#include "compiler/transforms/Passes.h.inc"

namespace {

class Checker {
public:
  explicit Checker(FuncOp function) : arena(function) {
    for (Lifetime &lifetime : arena.buffers)
      for (Value below : lifetime.buffer.getAbove())
        rests.insert({lifetime.buffer, below});
  }

  LogicalResult run() {
    for (Lifetime &lifetime : arena.buffers)
      if (std::optional<uint64_t> offset = lifetime.buffer.getOffset();
          !offset || *offset % TENON_WORKSPACE_ALIGNMENT != 0)
        return lifetime.buffer.emitOpError("has no aligned offset in the arena");

    std::multimap<int32_t, unsigned> byDeath;
    for (ArrayRef<unsigned> unborn = arena.byBirth; !unborn.empty();) {
      int32_t step = arena.buffers[unborn[0]].first;
      for (; !byDeath.empty() && byDeath.begin()->first < step; byDeath.erase(byDeath.begin()))
        live.erase(getHeight(byDeath.begin()->second));
      ArrayRef<unsigned> born =
          unborn.take_while([&](unsigned each) { return arena.buffers[each].first == step; });
      for (unsigned position : born) {
        live.insert(getHeight(position));
        byDeath.emplace(arena.buffers[position].last, position);
      }
      if (!llvm::all_of(born, [&](unsigned each) { return succeeded(checkNeighbours(each)); }))
        return failure();
      unborn = unborn.drop_front(born.size());
    }
    return success();
  }

private:
  /// The order in which buffers lie at the assumed dimensions, and so must at all others.
  struct Height {
    int64_t offset;
    bool hasBytes;
    unsigned position;
    auto operator<=>(const Height &) const = default;
  };

  Height getHeight(unsigned position) const {
    return {arena.buffers[position].offset, arena.buffers[position].size > 0, position};
  }

  LogicalResult checkNeighbours(unsigned position) {
    auto self = live.find(getHeight(position)), next = std::next(self);
    return failure((self != live.begin() && failed(check(position, std::prev(self)->position))) ||
                   (next != live.end() && failed(check(next->position, position))));
  }

  LogicalResult check(unsigned upper, unsigned lower) {
    if (liesAbove(arena.buffers[upper].buffer, arena.buffers[lower].buffer))
      return success();
    return arena.buffers[std::max(upper, lower)].buffer.emitOpError(
        "may overlap a buffer that is live at the same time");
  }

  /// Whether `upper` starts at or past the end of `lower`, whatever the dimensions are.
  bool liesAbove(BufferOp upper, BufferOp lower) const {
    if (rests.contains({upper, lower}) ||
        (isFixed(lower) && provablyLessEqual(int64_t(*lower.getOffset()) + getAllocatedSize(lower),
                                             int64_t(*upper.getOffset()))))
      return true;
    llvm::SetVector<Value> below(llvm::from_range, upper.getAbove());
    for (size_t next = 0; next < below.size() && !below.contains(lower); ++next)
      if (auto buffer = below[next].getDefiningOp<BufferOp>())
        below.insert_range(buffer.getAbove());
    return below.contains(lower);
  }

  Arena arena;
  /// Each buffer with each of those that it says it is above.
  llvm::DenseSet<std::pair<Value, Value>> rests;
  std::set<Height> live;
};

struct CheckMemoryPlanPass : impl::CheckMemoryPlanBase<CheckMemoryPlanPass> {
  void runOnOperation() override {
    for (FuncOp function : getOperation().getOps<FuncOp>())
      if (function.isPublic() && failed(Checker(function).run()))
        return signalPassFailure();
    markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace tenon
