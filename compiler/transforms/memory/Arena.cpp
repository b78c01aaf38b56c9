// Liveness of buffers, by one sweep over the launches.
#include "compiler/transforms/memory/Arena.h"

#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Estimator.h"
#include "compiler/dialect/Sizes.h"
#include "compiler/transforms/memory/Scratch.h"

#include "tenon/device_abi.h"

namespace tenon {

Expr getAllocatedSize(TensorType type, Operation *user) {
  Expr bytes = type.getByteCount();
  // A GPU cannot bind no bytes, so there even an empty tensor has a place of its own.
  if (user && isOnGpu(user))
    return ceilDiv(max(bytes, 1), TENON_DEVICE_ALIGNMENT) * TENON_DEVICE_ALIGNMENT;
  return ceilDiv(bytes, TENON_WORKSPACE_ALIGNMENT) * TENON_WORKSPACE_ALIGNMENT;
}

Arenas divideIntoArenas(FuncOp function) {
  llvm::DenseSet<Value> brought;
  for (auto [position, result] : llvm::enumerate(function.front().getTerminator()->getOperands()))
    if (auto port = function.getResultAttrOfType<PortAttr>(position, portAttribute);
        !port || !port.getUnbounded())
      brought.insert(result);
  Sizes sizes(function);
  Arenas arenas;
  arenas[nullptr];
  for (BufferOp buffer : function.getOps<BufferOp>())
    if (!brought.contains(buffer))
      arenas[sizes.findLastUnbounded(shapeOf(buffer))].push_back(buffer);
  return arenas;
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
    if (isa<LaunchOp, IfOp, LoopOp, SizeOp, mlir::func::ReturnOp>(op))
      for (Value buffer : op.getOperands())
        touch(buffer, step);
    step += isa<LaunchOp>(op);
    for (mlir::Region &region : op.getRegions())
      findLifetimes(region.front(), positions, buffers, step);
    // What a loop shares with the launches around it must last through all of its iterations.
    if (isa<LoopOp>(op)) {
      llvm::DenseSet<Value> seen;
      op.walk([&](LaunchOp launch) {
        for (Value buffer : launch.getOperands())
          if (positions.contains(buffer) && seen.insert(buffer).second &&
              llvm::any_of(buffer.getUsers(), [&](Operation *user) {
                return !isa<BufferOp>(user) && !op.isAncestor(user);
              }))
            touch(buffer, std::max(step - 1, buffers[positions.lookup(buffer)].last));
      });
    }
  }
}

/// Takes the leave of each launch that is the last to read a buffer, and the first to write
/// another.
static bool findOverlaps(FuncOp function, const llvm::DenseMap<Value, unsigned> &positions,
                         std::vector<Lifetime> &buffers) {
  bool hasAny = false;
  function.walk([&](LaunchOp launch) {
    OverlapAttr overlap = launch.getOverlapAttr();
    if (!overlap)
      return;
    auto read = positions.find(launch.getBuffers()[overlap.getArgument()]);
    auto written = positions.find(launch.getBuffers().back());
    if (read == positions.end() || written == positions.end())
      return;
    Lifetime &source = buffers[read->second], &result = buffers[written->second];
    auto loop = launch->getParentOfType<LoopOp>();
    if (source.last != result.first || findLoopAround(source.buffer) != loop ||
        findLoopAround(result.buffer) != loop)
      return;
    result.overwrites = read->second;
    result.lead = overlap.getLead();
    hasAny = true;
  });
  return hasAny;
}

Arena::Arena(FuncOp function, ArrayRef<BufferOp> ops) {
  int64_t largest = (int64_t(1) << 60) / std::max<int64_t>(std::ssize(ops), 1);
  llvm::DenseMap<Value, unsigned> positions;
  for (BufferOp buffer : ops) {
    int64_t bytes = std::clamp<int64_t>(estimate(getAllocatedSize(buffer), function), 0, largest);
    auto offset = int64_t(buffer.getOffset().value_or(0));
    for (Value below : buffer.getAbove()) {
      const Lifetime &other = buffers[positions.lookup(below)];
      offset = std::max(offset, other.offset + other.size);
    }
    positions[buffer] = buffers.size();
    buffers.push_back({buffer, -1, -1, bytes, offset});
    size = std::max(size, offset + bytes);
  }

  int32_t steps = 0;
  findLifetimes(function.front(), positions, buffers, steps);
  hasOverlaps = llvm::all_of(ops, isFixed) && findOverlaps(function, positions, buffers);
  // A condition can be read after the last launch.
  std::vector<int64_t> growth(steps + 2);
  for (auto [position, lifetime] : llvm::enumerate(buffers))
    if (lifetime.first >= 0) {
      byBirth.push_back(position);
      int64_t shared = lifetime.overwrites ? lifetime.size - lifetime.lead : 0;
      growth[lifetime.first] += lifetime.size - shared;
      growth[lifetime.first + 1] += shared;
      growth[lifetime.last + 1] -= lifetime.size;
    }
  llvm::sort(byBirth, [&](unsigned a, unsigned b) {
    return std::pair(buffers[a].first, a) < std::pair(buffers[b].first, b);
  });
  int64_t liveBytes = 0;
  for (int64_t change : growth)
    lowerBound = std::max(lowerBound, liveBytes += change);
}

} // namespace tenon
