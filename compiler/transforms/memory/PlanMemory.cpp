// The arena planner. Of a packing for the usual dimensions it keeps only which buffer lies on
// which, and that is valid for any dimensions. Where sizes are static, it comes to a number.
#include "compiler/dialect/Sizes.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/memory/Packing.h"
#include "compiler/transforms/memory/Scratch.h"

#include <map>

namespace tenon {

#define GEN_PASS_DEF_PLANMEMORY
#include "compiler/transforms/Passes.h.inc"

namespace {

/// Whether the dimensions tell how often `loop` runs, and for small ones it does not.
bool isIdleWhenSmall(LoopOp loop) {
  if (!loop.hasCount() || loop.getTripCount().evaluateAt(1) > 0)
    return false;
  for (LoopOp outer = loop; (outer = outer->getParentOfType<LoopOp>());)
    if (loop.getTripCount().mentions(outer.getCounter()))
      return false;
  return true;
}

/// A loop that does not run, as one over the bands of a small tensor, needs no room. A scalar
/// keeps its type, since it may be a condition or a size.
void shrinkBuffersOfIdleLoops(FuncOp function) {
  Sizes sizes(function);
  for (BufferOp buffer : function.getOps<BufferOp>())
    if (LoopOp loop = findLoopAround(buffer); loop && isIdleWhenSmall(loop) && rankOf(buffer) > 0) {
      Expr runs = sizes.getUpperBound(min(loop.getTripCount(), 1));
      if (!sizes.occurIn(runs))
        buffer.getResult().setType(buffer.getType().withShape({runs, elementCountOf(buffer)}));
    }
}

/// The highest buffer so far at each step.
class Skyline {
public:
  /// Lays a buffer on top, and gives those that it then rests on. Each of them loses an end of its
  /// stretch or all of it, so there are a few for each buffer on average.
  SmallVector<unsigned> add(unsigned position, const Lifetime &lifetime) {
    if (lifetime.first < 0)
      return {};
    auto begin = split(lifetime.first), end = split(lifetime.last + 1);
    llvm::SmallSetVector<unsigned, 4> below;
    for (auto &[step, top] : llvm::make_range(begin, end))
      if (top)
        below.insert(*top);
    begin->second = position;
    tops.erase(std::next(begin), end);
    return llvm::to_vector_of<unsigned>(below);
  }

private:
  /// By the first step of each stretch.
  using Tops = std::map<int32_t, std::optional<unsigned>>;

  Tops::iterator split(int32_t step) {
    return tops.emplace(step, std::prev(tops.upper_bound(step))->second).first;
  }

  Tops tops{{0, std::nullopt}};
};

LogicalResult plan(FuncOp function, Arena arena) {
  for (const Lifetime &lifetime : arena.buffers)
    if (BufferOp buffer = lifetime.buffer; getAllocatedSize(buffer).getConstant() > lifetime.size)
      return mlir::emitError(buffer.getLoc())
             << buffer.getType().str() << " and the model's other intermediate tensors are too "
             << "large to address together";

  std::vector<int64_t> offsets = packBuffers(arena);
  auto order = llvm::to_vector(llvm::seq(unsigned(arena.buffers.size())));
  llvm::sort(order, [&](unsigned a, unsigned b) {
    return std::pair(offsets[a], a) < std::pair(offsets[b], b);
  });
  Skyline skyline;
  std::vector<std::optional<int64_t>> fixedEnds(order.size());
  for (unsigned position : order) {
    const Lifetime &lifetime = arena.buffers[position];
    int64_t offset = arena.hasOverlaps ? offsets[position] : 0;
    SmallVector<Value> above;
    for (unsigned below : skyline.add(position, lifetime)) {
      if (!arena.hasOverlaps)
        offset = std::max(offset, fixedEnds[below].value_or(0));
      if (!fixedEnds[below])
        above.push_back(arena.buffers[below].buffer);
    }
    BufferOp buffer = lifetime.buffer;
    buffer.setOffset(offset);
    buffer.getAboveMutable().assign(above);
    if (isFixed(buffer))
      fixedEnds[position] = offset + lifetime.size;
  }
  for (unsigned position : llvm::reverse(order))
    arena.buffers[position].buffer->moveBefore(&function.front().front());
  return success();
}

struct PlanMemoryPass : impl::PlanMemoryBase<PlanMemoryPass> {
  void runOnOperation() override {
    for (FuncOp function : getOperation().getOps<FuncOp>()) {
      if (!function.isPublic())
        continue;
      shrinkBuffersOfIdleLoops(function);
      for (const auto &[size, buffers] : divideIntoArenas(function))
        if (failed(plan(function, Arena(function, buffers))))
          return signalPassFailure();
    }
  }
};

} // namespace
} // namespace tenon
