// Sorts accesses into aligned blocks. Tasks unroll loops, and this finds the vectors in what
// results, so pairs, pixels, reversals and transpositions need no cases of their own.
#include "compiler/codegen/gpu/Accesses.h"

#include "compiler/codegen/program/Lowering.h"

#include <map>

namespace tenon::gpu {
namespace {

/// Adds `block`, or its halves where it is not worth, or not allowed, to be one access.
void addBlock(SmallVector<VectorAccess> &vectors, VectorAccess block, bool mustBeFull) {
  if (block.members.empty())
    return;
  int64_t half = block.width / 2;
  VectorAccess low{block.slot, block.address, half}, high{block.slot, block.address + half, half};
  for (auto [position, lane] : block.members)
    (lane < half ? low : high).members.emplace_back(position, lane < half ? lane : lane - half);
  if (half == 0 || (mustBeFull ? std::ssize(block.members) == block.width
                               : !low.members.empty() && !high.members.empty())) {
    vectors.push_back(std::move(block));
    return;
  }
  addBlock(vectors, std::move(low), mustBeFull);
  addBlock(vectors, std::move(high), mustBeFull);
}

SmallVector<VectorAccess> group(const Kernel &kernel, ArrayRef<Access> accesses, bool mustBeFull) {
  SmallVector<VectorAccess> blocks, vectors;
  std::map<unsigned, std::map<Expr, size_t, ExprOrder>> numbers;
  for (auto [position, access] : llvm::enumerate(accesses)) {
    const Slot &slot = kernel.slots[access.slot];
    Expr address = slot.offset + access.address;
    int64_t width = vectorBytes / getByteSize(slot.type);
    for (const Term &term : address.getTerms())
      while (term.coefficient % width != 0)
        width /= 2;
    int64_t lane = address.getConstantTerm() & (width - 1);
    auto [known, isNew] = numbers[access.slot].try_emplace(access.address - lane, blocks.size());
    if (isNew)
      blocks.push_back({access.slot, access.address - lane, width});
    blocks[known->second].members.emplace_back(position, lane);
  }
  for (VectorAccess &block : blocks)
    addBlock(vectors, std::move(block), mustBeFull);
  return vectors;
}

} // namespace

SmallVector<VectorAccess> groupReads(const Kernel &kernel, ArrayRef<const ScalarOp *> reads) {
  auto getAccess = [](const ScalarOp *read) { return Access{read->slot, read->expr}; };
  return group(kernel, llvm::map_to_vector(reads, getAccess), /*mustBeFull=*/false);
}

SmallVector<VectorAccess> groupStores(const Kernel &kernel, ArrayRef<Store> stores) {
  auto getAccess = [](const Store &store) { return Access{store.slot, store.address}; };
  return group(kernel, llvm::map_to_vector(stores, getAccess), /*mustBeFull=*/true);
}

size_t countLoads(const Kernel &kernel, ArrayRef<const ScalarOp *> roots) {
  SmallVector<const ScalarOp *> loads = collectNodes(roots);
  llvm::erase_if(loads, [](const ScalarOp *node) { return node->kind != ScalarOp::Load; });
  return groupReads(kernel, loads).size();
}

} // namespace tenon::gpu
