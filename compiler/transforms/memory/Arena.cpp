// Liveness of buffers, by one sweep over the launches.
#include "compiler/transforms/memory/Arena.h"

#include "compiler/dialect/Device.h"

#include "tenon/device_abi.h"

namespace tenon {

Expr getAllocatedSize(TensorType type, Operation *user) {
  Expr bytes = type.getElementCount() * getByteSize(type.getElementType());
  // A GPU cannot bind no bytes, so there even an empty tensor has a place of its own.
  if (user && isOnGpu(user))
    return ceilDiv(max(bytes, 1), TENON_DEVICE_ALIGNMENT) * TENON_DEVICE_ALIGNMENT;
  return ceilDiv(bytes, TENON_WORKSPACE_ALIGNMENT) * TENON_WORKSPACE_ALIGNMENT;
}

/// Numbers the launches of `block` from `step` on, and extends the lifetimes of what they touch.
static void findLifetimes(mlir::Block &block, const llvm::DenseMap<Value, unsigned> &positions,
                          std::vector<Lifetime> &buffers, int32_t &step) {
  for (Operation &op : block) {
    int32_t first = step;
    auto touch = [&](Value buffer, int32_t last) {
      if (auto found = positions.find(buffer); found != positions.end()) {
        Lifetime &lifetime = buffers[found->second];
        lifetime.first = lifetime.first < 0 ? first : std::min(lifetime.first, first);
        lifetime.last = last;
      }
    };
    // A condition or a size is read before the next launch starts, so that needs no step.
    if (isa<LaunchOp, IfOp, LoopOp, SizeOp>(op))
      for (Value buffer : op.getOperands())
        touch(buffer, step);
    step += isa<LaunchOp>(op);
    for (mlir::Region &region : op.getRegions())
      findLifetimes(region.front(), positions, buffers, step);
    // What a loop shares with the launches around it must last through all of its iterations.
    if (isa<LoopOp>(op)) {
      llvm::DenseSet<Value> seen;
      op.walk([&](LaunchOp launch) {
        for (Value buffer : launch.getBuffers())
          if (positions.contains(buffer) && seen.insert(buffer).second &&
              llvm::any_of(buffer.getUsers(), [&](Operation *user) {
                return !isa<BufferOp>(user) && !op.isAncestor(user);
              }))
            touch(buffer, std::max(step - 1, buffers[positions.lookup(buffer)].last));
      });
    }
  }
}

Arena::Arena(FuncOp function) {
  mlir::Block &block = function.front();
  llvm::DenseSet<Value> outputs(llvm::from_range, block.getTerminator()->getOperands());
  llvm::DenseMap<Value, unsigned> positions;
  for (BufferOp buffer : block.getOps<BufferOp>()) {
    if (outputs.contains(buffer))
      continue;
    // Clamped, so that sums of sizes stay in range whatever a model's extents come to here.
    int64_t bytes =
        std::clamp<int64_t>(getAllocatedSize(buffer).estimate(assumedExtent), 0, int64_t(1) << 60);
    auto offset = int64_t(buffer.getOffset().value_or(0));
    for (Value below : buffer.getAbove()) {
      const Lifetime &other = buffers[positions.lookup(below)];
      offset = std::max(offset, other.offset + other.size);
    }
    positions[buffer] = buffers.size();
    buffers.push_back({buffer, -1, -1, bytes, offset});
    size = std::max(size, offset + bytes);
  }

  int32_t step = 0;
  findLifetimes(block, positions, buffers, step);
  SmallVector<unsigned> byStart;
  for (auto [position, lifetime] : llvm::enumerate(buffers))
    if (lifetime.first >= 0)
      byStart.push_back(position);
  llvm::sort(byStart, [&](unsigned a, unsigned b) {
    return std::pair(buffers[a].first, a) < std::pair(buffers[b].first, b);
  });

  SmallVector<unsigned> live;
  for (unsigned position : byStart) {
    Lifetime &born = buffers[position];
    llvm::erase_if(live, [&](unsigned other) { return buffers[other].last < born.first; });
    int64_t liveBytes = born.size;
    for (unsigned other : live) {
      born.conflicts.push_back(other);
      buffers[other].conflicts.push_back(position);
      liveBytes += buffers[other].size;
    }
    lowerBound = std::max(lowerBound, liveBytes);
    live.push_back(position);
  }
}

} // namespace tenon
