// Counts the instructions of a nest, given how far each node is hoisted and how it is accessed.
#include "compiler/codegen/cpu/LoopCost.h"

#include "compiler/codegen/cpu/Chains.h"

namespace tenon {
namespace {

/// Instructions for one access of `lanes` elements at a step of loop `id`.
double getAccessCost(const Expr &address, unsigned id, unsigned lanes, bool isStore) {
  std::optional<Expr> stride = address.getStride(id);
  if (!stride)
    return 6.0 * lanes;
  int64_t step = stride->getConstant().value_or(INT32_MAX);
  if (step == 0 || step == 1)
    return 1;
  if (step == -1)
    return 2;
  if (!isStore && stride->isConstant() && step > 0 && step <= maxShuffledStride)
    return 1.5 * double(step);
  return (isStore ? 2.0 : 1.5) * lanes;
}

class CostModel {
public:
  CostModel(const Nest &nest, const Target &target, Estimator estimate)
      : nest(nest), target(target), estimate(estimate),
        isChained(hasChain(collectNodes(nest.stores))) {}

  double getTotal() {
    for (const Store &store : nest.stores)
      visit(store.value, nullptr);
    for (const Store &store : nest.stores) {
      double cost = 1;
      if (nest.vectorLoop)
        cost = getAccessCost(store.address, *nest.vectorLoop, nest.lanes, /*isStore=*/true);
      // Stores to neighbouring elements are shuffled together.
      if (int64_t run = nest.countStores(store.slot);
          cost > 2 && llvm::any_of(nest.stores, [&](const Store &other) {
            return other.slot == store.slot &&
                   (other.address == store.address + 1 || other.address == store.address - 1);
          }))
        cost = 2 + cost / double(run) / 2;
      total += cost * countIterations(~uint64_t(0));
    }
    // The lanes of a chain take time whether or not they exist, and a batch may be a single row.
    if (isChained && llvm::any_of(nest.loops, [&](const Loop &loop) {
          return loop.id == nest.vectorLoop && !loop.extent.isConstant();
        }))
      total *= 2;
    return total + countIterations(~uint64_t(0));
  }

private:
  /// How often work that depends on `mask` runs, given that it is hoisted as far as it can be.
  double countIterations(uint64_t mask) const {
    double count = 1, result = 1;
    for (const Loop &loop : nest.loops) {
      auto extent = double(estimate(loop.extent));
      count *= loop.id == nest.vectorLoop ? std::ceil(extent / nest.lanes) : extent;
      if (mask & maskOf(loop.id))
        result = count;
    }
    return result;
  }

  /// `reduction` is the innermost one around `node`.
  void visit(const ScalarOp *node, const ScalarOp *reduction) {
    if (!seen.insert(node).second)
      return;
    if (node->mask >> firstReductionId == 0)
      reduction = nullptr;
    double count = countIterations(reduction ? reduction->mask : node->mask);
    std::optional<unsigned> id = nest.vectorLoop;
    unsigned lanes = nest.lanes;
    if (reduction) {
      for (const Loop &loop : reduction->loops)
        count *= double(estimate(loop.extent));
      if (!id || !(reduction->mask & maskOf(*id))) {
        id = reduction->loops.back().id;
        lanes = getNaturalLanes(collectNodes(reduction), *id, target);
        auto extent = double(std::max<int64_t>(estimate(reduction->loops.back().extent), 1));
        count *= std::ceil(extent / lanes) / extent;
      }
    }
    total += count * getCost(*node, id, lanes);
    bool hasLoops = node->kind == ScalarOp::Reduce && !node->loops.empty();
    for (const ScalarOp *operand : node->operands)
      visit(operand, hasLoops ? node : reduction);
  }

  double getCost(const ScalarOp &node, std::optional<unsigned> id, unsigned lanes) const {
    auto varies = [&](const ScalarOp *other) { return id && other->mask & maskOf(*id); };
    if (node.kind == ScalarOp::Map)
      return getInfo(node.function).cost;
    if (node.kind == ScalarOp::Reduce)
      return double(node.operands.size()) + (node.loops.empty() || varies(&node) ? 0 : 12);
    // A chain on its own waits for each load, and several overlap.
    if (node.kind == ScalarOp::Gather && isChained)
      return llvm::any_of(node.operands, varies) ? lanes : 4;
    if (node.kind == ScalarOp::Gather && llvm::any_of(node.operands, varies))
      return 4.0 * lanes;
    if (node.kind == ScalarOp::Constant)
      return 0;
    return varies(&node) ? getAccessCost(node.expr, *id, lanes, node.kind == ScalarOp::Keep) : 1;
  }

  const Nest &nest;
  const Target &target;
  Estimator estimate;
  bool isChained;
  llvm::DenseSet<const ScalarOp *> seen;
  double total = 0;
};

} // namespace

double estimateCost(const Nest &nest, const Target &target, Estimator estimate) {
  return CostModel(nest, target, estimate).getTotal();
}

unsigned getNaturalLanes(ArrayRef<const ScalarOp *> nodes, unsigned id, const Target &target) {
  if (hasChain(nodes, maskOf(id)))
    return getChainLanes(target);
  unsigned widest = 0, narrowest = 8;
  for (const ScalarOp *node : nodes) {
    unsigned size = getByteSize(getComputeType(node->type));
    if (node->mask & maskOf(id))
      widest = std::max(widest, size);
    if (node->type != ElementType::Bool)
      narrowest = std::min(narrowest, size);
  }
  // Where 64-bit values meet narrower ones, they take two registers.
  unsigned size = widest ? widest : narrowest;
  return target.isScalar ? 1 : target.vectorBytes / (size == 8 && narrowest < 8 ? 4 : size);
}

unsigned chooseUnroll(const Nest &nest) {
  if (!nest.storesWholeVectors() || hasChain(collectNodes(nest.stores)))
    return 1;
  double cost = 0;
  bool hasSum = false;
  for (const ScalarOp *node : collectNodes(nest.stores)) {
    if (!(node->mask & maskOf(*nest.vectorLoop)))
      continue;
    if (node->accessesMemory() &&
        getAccessCost(node->expr, *nest.vectorLoop, nest.lanes, false) > 2)
      return 1;
    hasSum |= node->kind == ScalarOp::Reduce;
    cost += node->kind == ScalarOp::Map ? getInfo(node->function).cost : 1;
  }
  // A plain sum down columns takes longer runs of each row.
  if (hasSum && cost <= 1)
    return 8;
  return hasSum || cost <= 48 ? 4 : cost <= 96 ? 2 : 1;
}

} // namespace tenon
