// Liveness of buffers, by one sweep over the launches.
#include "compiler/transforms/memory/Arena.h"

#include "tenon/abi.h"

namespace tenon {

Expr getAllocatedSize(BufferOp buffer) {
  TensorType type = buffer.getType();
  Expr bytes = type.getElementCount() * getByteSize(type.getElementType());
  return ceilDiv(bytes, TENON_WORKSPACE_ALIGNMENT) * TENON_WORKSPACE_ALIGNMENT;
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

  SmallVector<unsigned> byStart;
  for (auto [step, launch] : llvm::enumerate(block.getOps<LaunchOp>()))
    for (Value buffer : launch.getBuffers())
      if (auto found = positions.find(buffer); found != positions.end()) {
        Lifetime &lifetime = buffers[found->second];
        lifetime.last = int32_t(step);
        if (lifetime.first < 0) {
          lifetime.first = lifetime.last;
          byStart.push_back(found->second);
        }
      }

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
