// The arena planner. It packs buffers greedily in several orders and keeps the smallest result.
// With dynamic sizes only the order of that packing is kept, which is valid for any dimensions.
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/memory/Arena.h"

namespace tenon {

#define GEN_PASS_DEF_PLANMEMORY
#include "compiler/transforms/Passes.h.inc"

namespace {

struct Packing {
  std::vector<int64_t> offsets;
  int64_t size = 0;
};

/// Puts each buffer in turn into the lowest gap between those that it conflicts with.
Packing pack(const Arena &arena, ArrayRef<unsigned> order) {
  Packing packing{std::vector<int64_t>(order.size(), -1)};
  for (unsigned position : order) {
    const Lifetime &buffer = arena.buffers[position];
    SmallVector<std::pair<int64_t, int64_t>> taken;
    for (unsigned other : buffer.conflicts)
      if (int64_t start = packing.offsets[other]; start >= 0)
        taken.emplace_back(start, start + arena.buffers[other].size);
    llvm::sort(taken);
    int64_t offset = 0;
    for (auto [start, end] : taken) {
      if (offset + buffer.size <= start)
        break;
      offset = std::max(offset, end);
    }
    packing.offsets[position] = offset;
    packing.size = std::max(packing.size, offset + buffer.size);
  }
  return packing;
}

Packing findPacking(const Arena &arena) {
  using Priority = double (*)(const Lifetime &);
  constexpr Priority priorities[] = {
      [](const Lifetime &b) { return double(b.size) - b.first * 1e-6; },
      [](const Lifetime &b) { return double(b.size) * (b.last - b.first + 1); },
      [](const Lifetime &b) { return double(-b.first); },
      [](const Lifetime &b) { return double(b.last); },
  };
  // Moving the buffer that sticks out furthest to the front often closes the last gap.
  constexpr int repairRounds = 8;
  Packing best{{}, INT64_MAX};
  for (Priority priority : priorities) {
    auto order = llvm::to_vector(llvm::seq(unsigned(arena.buffers.size())));
    llvm::sort(order, [&](unsigned a, unsigned b) {
      return std::pair(priority(arena.buffers[a]), a) > std::pair(priority(arena.buffers[b]), b);
    });
    for (int round = 0; round < repairRounds && best.size > arena.lowerBound; ++round) {
      Packing packing = pack(arena, order);
      auto *highest = llvm::find_if(order, [&](unsigned position) {
        return packing.offsets[position] + arena.buffers[position].size == packing.size;
      });
      if (highest != order.end())
        std::rotate(order.begin(), highest, highest + 1);
      if (packing.size < best.size)
        best = std::move(packing);
    }
  }
  return best;
}

void plan(FuncOp function) {
  Arena arena(function);
  Packing packing = findPacking(arena);
  auto order = llvm::to_vector(llvm::seq(unsigned(arena.buffers.size())));
  llvm::sort(order, [&](unsigned a, unsigned b) {
    return std::pair(packing.offsets[a], a) < std::pair(packing.offsets[b], b);
  });

  // Where each buffer ends, if that is fixed; `dynamic` if not, and `unplaced` until its turn.
  constexpr int64_t unplaced = -1, dynamic = -2;
  std::vector<int64_t> ends(order.size(), unplaced);
  std::vector<SmallVector<unsigned>> dynamicBelow(order.size());
  Operation *previous = nullptr;
  for (unsigned position : order) {
    BufferOp buffer = arena.buffers[position].buffer;
    int64_t offset = 0;
    llvm::DenseSet<unsigned> implied;
    for (unsigned other : arena.buffers[position].conflicts) {
      offset = std::max(offset, ends[other]);
      if (ends[other] == dynamic) {
        dynamicBelow[position].push_back(other);
        implied.insert_range(dynamicBelow[other]);
      }
    }
    buffer.setOffset(offset);
    for (unsigned other : dynamicBelow[position])
      if (!implied.contains(other))
        buffer.getAboveMutable().append(arena.buffers[other].buffer.getResult());
    ends[position] = isFixed(buffer) ? offset + arena.buffers[position].size : dynamic;
    if (previous)
      buffer->moveAfter(previous);
    else
      buffer->moveBefore(&function.front().front());
    previous = buffer;
  }
}

struct PlanMemoryPass : impl::PlanMemoryBase<PlanMemoryPass> {
  void runOnOperation() override {
    for (FuncOp function : getOperation().getOps<FuncOp>())
      if (function.isPublic())
        plan(function);
  }
};

} // namespace
} // namespace tenon
