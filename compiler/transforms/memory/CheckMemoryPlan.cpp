// The checker of memory plans. It reads only the IR, and finds for itself when each buffer is live.
// Lying above is transitive, so at each moment it is enough to prove it of live neighbours.
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/memory/Arena.h"

#include "tenon/abi.h"

#include <map>
#include <set>

namespace tenon {

#define GEN_PASS_DEF_CHECKMEMORYPLAN
#include "compiler/transforms/Passes.h.inc"

namespace {

/// Time has a tick for each op, in the order of the text, and one for the end of each.
struct Span {
  int64_t first = INT64_MAX, last = -1;

  void cover(const Span &other) {
    first = std::min(first, other.first);
    last = std::max(last, other.last);
  }
  bool contains(const Span &other) const { return first <= other.first && other.last <= last; }
};

/// When each buffer holds something that is still to be read.
class Liveness {
public:
  Liveness(FuncOp function, const mlir::SymbolTable &kernels) : kernels(kernels) {
    visit(function.front());
  }

  /// Empty if nothing touches the buffer.
  Span find(Value buffer) const {
    auto found = accesses.find(buffer);
    if (found == accesses.end())
      return {};
    Span touched;
    for (const Access &access : found->second)
      touched.cover({access.time, access.time});
    // The next iteration of a loop needs what this one neither makes itself nor finishes with.
    Span live = touched;
    bool startsWithRead = !found->second.front().writes;
    for (const Access &access : found->second)
      for (auto loop = access.op->getParentOfType<LoopOp>(); loop;
           loop = loop->getParentOfType<LoopOp>())
        if (const Span &whole = loops.at(loop); startsWithRead || !whole.contains(touched))
          live.cover(whole);
    return live;
  }

  /// How far below `read` the buffer `written` must start, if one launch is done with the former
  /// as it begins the latter, and may overlap them.
  std::optional<int64_t> findLead(Value written, Value read) const {
    const Access &first = accesses.at(written).front();
    auto launch = dyn_cast<LaunchOp>(first.op);
    if (!launch || !launch.getOverlap() || launch.getBuffers().back() != written ||
        launch.getBuffers()[launch.getOverlap()->getArgument()] != read ||
        find(written).first != first.time || find(read).last != first.time)
      return std::nullopt;
    return launch.getOverlap()->getLead();
  }

private:
  struct Access {
    Operation *op;
    int64_t time;
    bool writes;
  };

  void visit(mlir::Block &block) {
    for (Operation &op : block) {
      int64_t start = now++;
      size_t reads = op.getNumOperands();
      if (auto launch = dyn_cast<LaunchOp>(op))
        reads = kernels.lookup<FuncOp>(launch.getKernel()).getNumArguments();
      if (!isa<BufferOp>(op))
        for (auto [position, operand] : llvm::enumerate(op.getOperands()))
          accesses[operand].push_back({&op, start, position >= reads});
      for (mlir::Region &region : op.getRegions())
        visit(region.front());
      if (isa<LoopOp>(op)) {
        loops[&op] = {start, now};
        // The condition is read again after each iteration.
        for (Value condition : op.getOperands())
          accesses[condition].push_back({&op, now, false});
      }
      ++now;
    }
  }

  const mlir::SymbolTable &kernels;
  llvm::DenseMap<Value, SmallVector<Access, 2>> accesses;
  llvm::DenseMap<Operation *, Span> loops;
  int64_t now = 0;
};

class Checker {
public:
  Checker(FuncOp function, ArrayRef<BufferOp> buffers, const Liveness &liveness)
      : arena(function, buffers), liveness(liveness) {
    for (Lifetime &lifetime : arena.buffers)
      for (Value below : lifetime.buffer.getAbove())
        rests.insert({lifetime.buffer, below});
  }

  LogicalResult run() {
    // Births come before the deaths of the same tick.
    std::map<std::pair<int64_t, bool>, SmallVector<unsigned>> events;
    for (auto [position, lifetime] : llvm::enumerate(arena.buffers)) {
      if (std::optional<uint64_t> offset = lifetime.buffer.getOffset();
          !offset || *offset % TENON_WORKSPACE_ALIGNMENT != 0)
        return lifetime.buffer.emitOpError("has no aligned offset in the arena");
      if (Span span = liveness.find(lifetime.buffer); span.first <= span.last) {
        events[{span.first, false}].push_back(position);
        events[{span.last, true}].push_back(position);
      }
    }
    for (const auto &[moment, positions] : events) {
      bool areDead = moment.second;
      for (unsigned position : positions)
        areDead ? void(live.erase(getHeight(position))) : void(live.insert(getHeight(position)));
      if (!areDead &&
          !llvm::all_of(positions, [&](unsigned each) { return succeeded(checkNeighbours(each)); }))
        return failure();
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
    if (liesAbove(arena.buffers[upper].buffer, arena.buffers[lower].buffer) ||
        staysAhead(arena.buffers[upper], arena.buffers[lower]))
      return success();
    return arena.buffers[std::max(upper, lower)].buffer.emitOpError(
        "may overlap a buffer that is live at the same time");
  }

  /// Whether `lower` is written over `upper` with the lead that its launch needs. It must also end
  /// lower, so that what lies above the one lies above both.
  bool staysAhead(Lifetime upper, Lifetime lower) const {
    std::optional<int64_t> lead = liveness.findLead(lower.buffer, upper.buffer);
    return lead && isFixed(upper.buffer) && isFixed(lower.buffer) &&
           lower.offset + *lead <= upper.offset &&
           lower.offset + lower.size <= upper.offset + upper.size;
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

  /// Only for the order of the heights, which is a guess that `liesAbove` then proves.
  Arena arena;
  const Liveness &liveness;
  /// Each buffer with each of those that it says it is above.
  llvm::DenseSet<std::pair<Value, Value>> rests;
  std::set<Height> live;
};

/// An arena that waits for a size has no memory before it, and none that another arena's buffers
/// reach.
LogicalResult checkApart(Operation *size, ArrayRef<BufferOp> buffers) {
  llvm::DenseSet<Operation *> members(buffers.begin(), buffers.end());
  for (BufferOp buffer : buffers)
    for (Operation *user : buffer->getUsers()) {
      Operation *step = size ? size->getBlock()->findAncestorOpInBlock(*user) : nullptr;
      if (isa<BufferOp>(user) ? !members.contains(user)
                              : size && !(step && size->isBeforeInBlock(step)))
        return buffer.emitOpError("is used where its arena does not exist");
    }
  return success();
}

struct CheckMemoryPlanPass : impl::CheckMemoryPlanBase<CheckMemoryPlanPass> {
  void runOnOperation() override {
    mlir::SymbolTable kernels(getOperation());
    for (FuncOp function : getOperation().getOps<FuncOp>()) {
      if (!function.isPublic())
        continue;
      Liveness liveness(function, kernels);
      for (const auto &[size, buffers] : divideIntoArenas(function))
        if (failed(checkApart(size, buffers)) || failed(Checker(function, buffers, liveness).run()))
          return signalPassFailure();
    }
    markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace tenon
