// Each edit is a substitution of loop indices in the program.
#include "compiler/codegen/cpu/Nest.h"

namespace tenon {

static uint64_t getLoopMask(const Nest &nest) {
  uint64_t mask = 0;
  for (const Loop &loop : nest.loops)
    mask |= maskOf(loop.id);
  for (const Nest &inner : nest.inner)
    mask |= getLoopMask(inner);
  return mask;
}

std::optional<uint64_t> getReductionMask(const Nest &nest) {
  std::optional<uint64_t> mask;
  for (const ScalarOp *node : collectNodes(nest.stores))
    if (node->kind == ScalarOp::Reduce)
      mask = mask.value_or(0) | node->mask;
  return mask;
}

void substitute(Program &program, Nest &nest, const Substitution &substitution) {
  nest.stores = program.substitute(nest.stores, substitution);
  for (Loop &loop : nest.loops)
    loop.extent = substitute(loop.extent, substitution);
  for (Nest &inner : nest.inner)
    substitute(program, inner, substitution);
}

bool splitLoop(Program &program, Nest &nest, size_t position, const Expr &factor, bool isRagged) {
  Loop &loop = nest.loops[position];
  std::optional<Expr> count = exactDiv(loop.extent, factor);
  uint64_t used = getLoopMask(nest) | (maskOf(firstSplitId) - 1);
  unsigned id = llvm::countr_one(used);
  if ((!count && !isRagged) || count == Expr(1) || id >= firstReductionId)
    return false;
  Expr extent = std::exchange(loop.extent, count.value_or(ceilDiv(loop.extent, factor)));
  Expr start = loop.getIndex() * factor;
  substitute(program, nest, {{loop.id, start + Expr::index(id, factor)}});
  // The parts of an exact split may change places or merge, so neither may mention the other, even
  // where the prover could not take it out.
  nest.loops.insert(nest.loops.begin() + position + 1,
                    {id, count ? factor : min(factor, extent - start)});
  return true;
}

void unrollInnermost(Program &program, Nest &nest) {
  Loop loop = nest.loops.pop_back_val();
  SmallVector<Store> stores;
  for (int64_t step : llvm::seq(loop.extent.getConstantTerm()))
    llvm::append_range(stores, program.substitute(nest.stores, {{loop.id, Expr(step)}}));
  nest.stores = std::move(stores);
  sortStores(nest);
}

void sortStores(Nest &nest) {
  llvm::sort(nest.stores, [](const Store &a, const Store &b) {
    return a.slot != b.slot ? a.slot < b.slot : compare(a.address, b.address) < 0;
  });
}

Nest getPart(Program &program, const Nest &nest, size_t position, const Expr &begin,
             const Expr &extent) {
  Nest part{.loops = nest.loops, .stores = nest.stores};
  Loop &loop = part.loops[position];
  loop.extent = extent;
  substitute(program, part, {{loop.id, begin + loop.getIndex()}});
  if (extent == 1)
    part.loops.erase(&loop);
  return part;
}

} // namespace tenon
