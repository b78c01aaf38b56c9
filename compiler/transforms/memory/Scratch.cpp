// An iteration has few buffers, and most of them are live together, so they are not packed.
#include "compiler/transforms/memory/Scratch.h"

#include "compiler/transforms/memory/Arena.h"

namespace tenon {

/// From `loop` outwards.
static SmallVector<LoopOp> listParallelLoops(LoopOp loop) {
  SmallVector<LoopOp> loops;
  for (; loop; loop = loop->getParentOfType<LoopOp>())
    if (loop.getParallel())
      loops.push_back(loop);
  return loops;
}

unsigned getParallelDepth(Operation *op) {
  return listParallelLoops(op->getParentOfType<LoopOp>()).size();
}

LoopOp findLoopAround(BufferOp buffer) {
  std::optional<LoopOp> loop;
  for (Operation *user : buffer->getUsers()) {
    // A buffer also uses those that it rests on.
    if (isa<BufferOp>(user))
      continue;
    loop = loop.value_or(user->getParentOfType<LoopOp>());
    while (*loop && !(*loop)->isProperAncestor(user))
      loop = (*loop)->getParentOfType<LoopOp>();
  }
  return loop.value_or(nullptr);
}

Expr Scratch::getSize(LoopOp loop) const { return sizes.lookup(listParallelLoops(loop).back()); }

Scratch findScratch(FuncOp function) {
  Scratch scratch;
  function.walk([&](LoopOp loop) {
    scratch.depth = std::max<unsigned>(scratch.depth, listParallelLoops(loop).size());
  });
  for (BufferOp buffer : function.getOps<BufferOp>())
    if (SmallVector<LoopOp> loops = listParallelLoops(findLoopAround(buffer)); !loops.empty()) {
      Expr &size = scratch.sizes[loops.back()];
      scratch.starts[buffer] = {unsigned(loops.size() - 1), size};
      size += max(getAllocatedSize(buffer), 0);
    }
  return scratch;
}

} // namespace tenon
