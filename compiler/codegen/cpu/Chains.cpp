// Emits chains of gathers lane by lane. Moving indices out of a vector and elements back into one
// costs more than the integer arithmetic between two gathers saves, so that stays in general
// registers. The lanes take turns, so that their loads overlap.
#include "compiler/codegen/cpu/Chains.h"

#include "compiler/codegen/ScalarFunctions.h"
#include "compiler/codegen/cpu/NodeEmitter.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace tenon {

namespace vector = mlir::vector;

/// Shorter runs, such as a lookup through a sorted order, gain more from checking whole vectors of
/// indices.
static constexpr unsigned minChainLength = 3;

static bool isLink(const ScalarOp &node, uint64_t mask) {
  if (node.kind == ScalarOp::Gather)
    return llvm::any_of(node.operands, [&](const ScalarOp *index) { return index->mask & mask; });
  return node.kind == ScalarOp::Map && getInfo(node.function).cost <= 2 && !isFloat(node.type) &&
         !isFloat(node.operands.back()->type);
}

/// For each node, the most gathers in a row that end in it.
static SmallVector<unsigned> measureChains(ArrayRef<const ScalarOp *> nodes, uint64_t mask) {
  llvm::DenseMap<const ScalarOp *, unsigned> lengths;
  return llvm::map_to_vector(nodes, [&](const ScalarOp *node) {
    if (!isLink(*node, mask))
      return 0U;
    unsigned length = 0;
    for (const ScalarOp *operand : node->operands)
      length = std::max(length, lengths.lookup(operand));
    return lengths[node] = length + (node->kind == ScalarOp::Gather);
  });
}

bool hasChain(ArrayRef<const ScalarOp *> nodes, uint64_t mask) {
  return llvm::count_if(nodes, [](auto *node) { return node->kind == ScalarOp::Gather; }) >=
             minChainLength &&
         *llvm::max_element(measureChains(nodes, mask)) >= minChainLength;
}

/// Cuts `links`, which are in order, wherever just one of their values is still needed.
static SmallVector<ArrayRef<const ScalarOp *>> cutIntoTurns(ArrayRef<const ScalarOp *> links) {
  llvm::DenseMap<const ScalarOp *, size_t> lastUses;
  for (auto [position, link] : llvm::enumerate(links))
    for (const ScalarOp *operand : link->operands)
      lastUses[operand] = position;
  SmallVector<ArrayRef<const ScalarOp *>> turns;
  size_t begin = 0, neededUntil = 0;
  for (auto [position, link] : llvm::enumerate(links)) {
    if (neededUntil <= position) {
      turns.push_back(links.slice(begin, position + 1 - begin));
      begin = position + 1;
    }
    neededUntil = std::max(neededUntil, lastUses.lookup(link));
  }
  return turns;
}

Value NodeEmitter::emitChain(const ScalarOp &last) {
  LaneSpan lanes = loops.getLanes(last.mask);
  if (lanes.count == 1)
    return {};
  SmallVector<const ScalarOp *> nodes = collectNodes(&last);
  SmallVector<unsigned> lengths = measureChains(nodes, maskOf(lanes.id));
  if (lengths.back() < minChainLength)
    return {};
  // Links that another node has needed, or that belong outside this loop, come as vectors.
  llvm::DenseSet<const ScalarOp *> needed{&last};
  SmallVector<const ScalarOp *> links;
  for (auto [node, length] : llvm::zip(llvm::reverse(nodes), llvm::reverse(lengths)))
    if (needed.contains(node) && length > 0 && loops.isPendingHere(node)) {
      links.push_back(node);
      needed.insert_range(node->operands);
    }
  std::ranges::reverse(links);

  llvm::DenseMap<const ScalarOp *, LoopBuilder::Values> scalars;
  auto getLane = [&](Value value, unsigned lane) {
    if (!value || getLaneCount(value) == 1)
      return value;
    return memory.splat(builder.createOrFold<vector::ExtractOp>(value, lane), 1);
  };
  auto emitLink = [&](const ScalarOp &link, unsigned lane) {
    auto operands = llvm::map_to_vector(link.operands, [&](const ScalarOp *operand) {
      return scalars.contains(operand) ? memory.splat(scalars[operand][lane], 1)
                                       : getLane(emit(operand), lane);
    });
    auto getAddress = [&](unsigned) {
      return VectorMemory::getLaneAddress(link.expr, lanes, lane);
    };
    Value result =
        link.kind == ScalarOp::Gather
            ? emitIndexed(link, operands, {.mask = getLane(lanes.mask, lane)}, 1, getAddress)
            : emitFunction(builder, target, link.function, operands, link.operands.back()->type,
                           link.type);
    scalars[&link].push_back(vector::ExtractOp::create(builder, result, 0));
  };
  for (ArrayRef<const ScalarOp *> turn : cutIntoTurns(links))
    for (unsigned lane : llvm::seq(lanes.count))
      for (const ScalarOp *link : turn)
        emitLink(*link, lane);

  // These vectors cost nothing unless another node reads them.
  auto assemble = [&](const ScalarOp *link) {
    return memory.assemble(lanes.count, [&](unsigned lane) { return scalars[link][lane]; });
  };
  for (const ScalarOp *link : ArrayRef(links).drop_back())
    loops.getOrEmit(link, [&] { return assemble(link); });
  return assemble(&last);
}

} // namespace tenon
