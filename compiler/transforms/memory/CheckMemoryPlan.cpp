// The checker of memory plans. It reads only the IR, and shares none of the planner's reasoning.
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/memory/Arena.h"

#include "tenon/abi.h"

namespace tenon {

#define GEN_PASS_DEF_CHECKMEMORYPLAN
#include "compiler/transforms/Passes.h.inc"

namespace {

/// Whether `upper` starts at or past the end of `lower`, whatever the dimensions are.
bool liesAbove(BufferOp upper, BufferOp lower) {
  if (isFixed(lower) &&
      provablyLessEqual(int64_t(lower.getOffset().value_or(0)) + getAllocatedSize(lower),
                        int64_t(upper.getOffset().value_or(0))))
    return true;
  llvm::SetVector<Value> below;
  below.insert(upper);
  for (size_t next = 0; next < below.size() && !below.contains(lower); ++next)
    if (auto buffer = below[next].getDefiningOp<BufferOp>();
        buffer && lower->isBeforeInBlock(buffer))
      below.insert_range(buffer.getAbove());
  return below.contains(lower);
}

LogicalResult check(FuncOp function) {
  Arena arena(function);
  for (auto [position, lifetime] : llvm::enumerate(arena.buffers)) {
    BufferOp buffer = lifetime.buffer;
    std::optional<uint64_t> offset = buffer.getOffset();
    if (!offset || *offset % TENON_WORKSPACE_ALIGNMENT != 0)
      return buffer.emitOpError("has no aligned offset in the arena");
    for (unsigned other : lifetime.conflicts) {
      BufferOp earlier = arena.buffers[other].buffer;
      if (other < position && !liesAbove(buffer, earlier) && !liesAbove(earlier, buffer))
        return buffer.emitOpError("may overlap a buffer that is live at the same time");
    }
  }
  return success();
}

struct CheckMemoryPlanPass : impl::CheckMemoryPlanBase<CheckMemoryPlanPass> {
  void runOnOperation() override {
    for (FuncOp function : getOperation().getOps<FuncOp>())
      if (function.isPublic() && failed(check(function)))
        return signalPassFailure();
    markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace tenon
