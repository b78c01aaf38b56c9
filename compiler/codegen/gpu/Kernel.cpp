// What all kinds of task ask of a kernel's memory and of loops.
#include "compiler/codegen/gpu/Kernel.h"

#include "compiler/dialect/Estimator.h"

namespace tenon::gpu {

unsigned Kernel::addScratch(ElementType type, const Expr &count) {
  Expr &bytes = memories.back().bytes;
  slots.push_back({type, getScratch(), floorDiv(bytes, getByteSize(type))});
  bytes += ceilDiv(count * getByteSize(type), vectorBytes) * vectorBytes;
  return slots.size() - 1;
}

SmallVector<int64_t> Kernel::getMemories(ArrayRef<unsigned> someSlots) const {
  llvm::SmallSetVector<int64_t, 8> found;
  for (unsigned slot : someSlots)
    found.insert(slots[slot].memory);
  return llvm::to_vector(found);
}

Expr countIterations(ArrayRef<Loop> loops) {
  Expr count = 1;
  for (const Loop &loop : loops)
    count *= loop.extent;
  return count;
}

Expr getPosition(ArrayRef<Loop> loops) {
  Expr position;
  for (const Loop &loop : loops)
    position = position * loop.extent + loop.getIndex();
  return position;
}

int64_t Kernel::estimate(const Expr &size) const {
  return std::clamp<int64_t>(Estimator(function)(size), 1, int64_t(1) << 40);
}

SmallVector<const ScalarOp *> getValues(ArrayRef<Store> stores) {
  return llvm::to_vector(llvm::map_range(stores, std::mem_fn(&Store::value)));
}

SmallVector<unsigned> getSlots(ArrayRef<const ScalarOp *> roots) {
  SmallVector<unsigned> slots;
  for (const ScalarOp *node : collectNodes(roots))
    if (node->accessesMemory())
      slots.push_back(node->slot);
  return slots;
}

SmallVector<unsigned> getSlots(ArrayRef<Store> stores) {
  SmallVector<unsigned> slots = getSlots(getValues(stores));
  for (const Store &store : stores)
    slots.push_back(store.slot);
  return slots;
}

std::vector<Substitution> unroll(Loop &loop, int64_t factor) {
  loop.extent = floorDiv(loop.extent, factor);
  std::vector<Substitution> steps;
  for (int64_t step : llvm::seq(factor))
    steps.push_back({{loop.id, loop.getIndex() * factor + step}});
  return steps;
}

} // namespace tenon::gpu
