// Two products in a row, as in a perceptron, have a large tensor between them of which each row is
// made and used on its own. So has Winograd's method. This pass runs such a chain in a loop over
// bands of its result, so that only a band of that tensor exists, and stays in the cache.
#include "compiler/transforms/layout/Bands.h"
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Estimator.h"
#include "compiler/dialect/Reducing.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/dialect/WinogradMatrices.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/fusion/Epilogues.h"

namespace tenon {

#define GEN_PASS_DEF_SPLITINTOBANDS
#include "compiler/transforms/Passes.h.inc"

namespace {

constexpr size_t maxChainOps = 64;

using Ops = llvm::SetVector<Operation *>;

bool isMatrixProduct(Operation *op) {
  auto contraction = dyn_cast<ContractOp>(op);
  return contraction && !contraction.hasWindow();
}

/// Whether each row of the result, along its last axis, comes from the same row of the operands.
bool keepsRows(Operation *op) {
  if (isa<Normalization>(op))
    return getReducedAxes(op) == SmallVector<int64_t>{rankOf(op->getResult(0)) - 1};
  return isa<MapOp, CopyOp>(op);
}

/// The ops from `first` up to the one tiled op that takes all that they give as its rows.
std::optional<Ops> findChain(Operation *first) {
  Ops chain;
  chain.insert(first);
  Operation *last = nullptr;
  for (size_t next = 0; next < chain.size(); ++next)
    for (mlir::OpOperand &use : chain[next]->getUses()) {
      Operation *user = use.getOwner();
      if (user->getBlock() != first->getBlock() || chain.size() > maxChainOps)
        return std::nullopt;
      if (keepsRows(user))
        chain.insert(user);
      else if (isMatrixProduct(user) && use.getOperandNumber() == 0 && (!last || last == user))
        last = user;
      else
        return std::nullopt;
    }
  // Both ends stay alive throughout the loop, so only a middle that is wider than they are gains.
  auto isNarrowerThanMiddle = [&](Value end) {
    return !provablyLessEqual(shapeOf(first->getResult(0)).back(), shapeOf(end).back());
  };
  if (!last || (isa<ContractOp>(first) && !(isNarrowerThanMiddle(first->getOperand(0)) &&
                                            isNarrowerThanMiddle(last->getResult(0)))))
    return std::nullopt;
  chain.insert(last);
  if (isa<WinogradInputOp>(first))
    chain.insert(*last->user_begin());
  return chain;
}

class Bander {
public:
  /// `chain` has the epilogue of `last` too, which ends in `root`.
  Bander(const Ops &chain, Operation *last, Operation *root, int64_t budget)
      : chain(chain), root(root), builder(root), graph(builder, last->getLoc()), budget(budget),
        whole{Shape(rankOf(root->getResult(0)), 0), Shape(shapeOf(root->getResult(0)))},
        rowAxis(whole.shape.size() - 2) {
    for (Operation *op : chain) {
      if (op->isBeforeInBlock(last) && !isa<MapOp>(op))
        intermediates.push_back(op->getResult(0));
      if (isa<ContractOp>(op))
        if (Value weights = stripViews(op->getOperand(1));
            weights.getDefiningOp<ConstantOp>() || isa<WinogradOutputOp>(last))
          weightBytes += byteCountOf(weights).getConstantTerm();
    }
    if (auto transform = dyn_cast<WinogradOutputOp>(last)) {
      // Its intermediates are several times the size of its input, and so always need a bound.
      this->budget = std::max(budget, 2 * weightBytes);
      rowAxis = 1;
      granule = transform.getTile()[0];
      rowsPerGranule = product(shapeOf(transform.getInput()).drop_front(3).drop_back());
    }
  }

  void run() {
    // Bands must not trade the traffic of an intermediate for that of larger weights.
    if (isSmall(0) || 2 * weightBytes > budget ||
        provablyLessEqual(product(ShapeRef(whole.shape).drop_back()), minBandRows))
      return;
    root->getResult(0).replaceAllUsesWith(split(whole, 0));
  }

private:
  /// The intermediates for one step on each of the first `depth` axes, and all of the others.
  Expr countIntermediateBytes(size_t depth) const {
    Expr bytes;
    for (Value value : intermediates) {
      size_t planeAxes = rankOf(value) - whole.shape.size();
      bytes += product(shapeOf(value).take_front(planeAxes)) *
               product(shapeOf(value).drop_front(planeAxes + depth)) *
               getByteSize(elementTypeOf(value));
    }
    return bytes;
  }

  bool isSmall(size_t depth) const {
    return provablyLessEqual(countIntermediateBytes(depth), budget + budget / 2);
  }

  /// Computes `box`, which is still whole from `axis` on.
  Value split(const Box &box, size_t axis) {
    if (axis > 0 && isSmall(axis) && product(ShapeRef(box.shape).take_front(axis)) == 1)
      return compute(box);
    Expr unit = countIntermediateBytes(axis + 1), extent = box.shape[axis];
    if (axis < rowAxis) {
      // Where the size of a step is unknown, all steps share each band of rows. A call with short
      // rows then has just one band.
      if (extent == 1 || !unit.isConstant())
        return split(box, axis + 1);
      // Single steps leave no rest, for which a dynamic extent would need every kernel again.
      if (!isSmall(axis + 1) || (!extent.isConstant() && unit.getConstantTerm() >= budget / 8))
        return repeat(box, axis, 1, [&](const Box &band) { return split(band, axis + 1); });
    }
    unit *= product(ShapeRef(box.shape).take_front(axis));
    int64_t step = axis == rowAxis ? granule : 1;
    auto countSteps = [&](int64_t rows) {
      return axis == rowAxis ? llvm::divideCeilSigned(
                                   rows, std::max<int64_t>(estimate(rowsPerGranule, root), 1))
                             : 1;
    };
    int64_t size = unit.isConstant()
                       ? std::max(budget / std::max<int64_t>(unit.getConstantTerm(), 1),
                                  countSteps(minBandRows))
                       : countSteps(assumedBandRows);
    Expr steps = ceilDiv(extent, step);
    if (provablyLessEqual(steps, size))
      return compute(box);
    // Bands of even size leave no sliver, and most often no rest at all.
    if (std::optional<int64_t> count = steps.getConstant())
      size = llvm::divideCeilSigned(*count, llvm::divideCeilSigned(*count, size));
    return repeat(box, axis, size * step, [&](const Box &band) { return compute(band); });
  }

  /// A loop over the whole bands of `size` along an axis, and then the rest.
  Value repeat(const Box &box, size_t axis, const Expr &size,
               llvm::function_ref<Value(const Box &)> computeBand) {
    Expr count = floorDiv(box.shape[axis], size), done = count * size;
    Value stack = graph.loop(count, {}, [&](const Expr &iteration, ValueRange) {
      return SmallVector<Value>{computeBand(box.with(axis, iteration * size, size))};
    })[0];
    Value bands =
        graph.reshape(graph.moveAxis(stack, 0, int64_t(axis)), box.with(axis, 0, done).shape);
    if (done == box.shape[axis])
      return bands;
    Value rest = computeBand(box.with(axis, done, box.shape[axis] - done));
    return graph.concat({bands, rest}, int64_t(axis));
  }

  Value compute(const Box &box) {
    computed.clear();
    return compute(root->getResult(0), box);
  }

  Value compute(Value value, const Box &box) {
    Operation *op = value.getDefiningOp();
    if (!chain.contains(op))
      return sliceUnderBroadcast(graph, value, box);
    if (Value known = computed.lookup(value))
      return known;
    SmallVector<Value> operands;
    for (mlir::OpOperand &operand : op->getOpOperands())
      operands.push_back(compute(operand.get(), getOperandBox(operand, box)));
    return computed[value] = cloneWith(builder, op, operands, box.shape)->getResult(0);
  }

  static Box getOperandBox(mlir::OpOperand &operand, Box box) {
    Operation *op = operand.getOwner();
    ShapeRef shape = shapeOf(operand.get());
    if (auto contraction = dyn_cast<ContractOp>(op)) {
      if (operand == contraction.getLhsMutable() ||
          llvm::is_contained(contraction.getRows(), operand.get()))
        return box.with(shape.size() - 1, 0, shape.back());
      // Bands have whole rows, and so whole matrices. Spilled steps serve all of those.
      Box part{Shape(shape.size(), 0), Shape(shape)};
      if (!llvm::is_contained(contraction.getSpilled(), operand.get()))
        for (size_t axis : llvm::seq(contraction.getBatchRank()))
          part = part.with(axis, box.starts[axis], box.shape[axis]);
      return part;
    }
    auto toPatches = [&](auto transform) {
      for (auto [axis, tile, window] : llvm::enumerate(transform.getTile(), transform.getWindow()))
        box = box.with(axis + 1, box.starts[axis + 1] * tile,
                       box.shape[axis + 1] * tile + window - 1);
      return box.with(shape.size() - 1, 0, shape.back());
    };
    if (auto transform = dyn_cast<WinogradOutputOp>(op)) {
      if (operand == transform.getFilterMutable())
        return {Shape(shape.size(), 0), Shape(shape)};
      for (auto [axis, tile] : llvm::enumerate(transform.getTile()))
        box = box.with(axis + 1, floorDiv(box.starts[axis + 1], tile),
                       ceilDiv(box.shape[axis + 1], tile));
      if (operand != transform.getInputMutable())
        return toPatches(transform);
      box.starts.insert(box.starts.begin(), 0);
      box.shape.insert(box.shape.begin(), shape[0]);
    } else if (auto transform = dyn_cast<WinogradInputOp>(op)) {
      box.starts.erase(box.starts.begin());
      box.shape.erase(box.shape.begin());
      return toPatches(transform);
    }
    return box;
  }

  const Ops &chain;
  Operation *root;
  mlir::OpBuilder builder;
  GraphBuilder graph;
  int64_t budget, weightBytes = 0;
  Box whole;
  /// The last axis that bands may divide. They take multiples of `granule` on it, each of which
  /// is `rowsPerGranule` rows of a matmul.
  size_t rowAxis;
  int64_t granule = 1;
  Expr rowsPerGranule = 1;
  SmallVector<Value> intermediates;
  llvm::DenseMap<Value, Value> computed;
};

void splitChains(mlir::Block &block, int64_t budget) {
  llvm::DenseMap<Operation *, Operation *> epilogueEnds = findEpilogues(block);
  llvm::DenseMap<Operation *, SmallVector<Operation *>> epilogues;
  SmallVector<Operation *> firsts;
  for (Operation &op : block) {
    if (Operation *end = epilogueEnds.lookup(&op))
      epilogues[end].push_back(&op);
    if (isMatrixProduct(&op) || isa<WinogradInputOp>(op))
      firsts.push_back(&op);
  }
  llvm::DenseSet<Operation *> taken;
  // The later chain goes first, so that a projection in front of attention stays out of it.
  for (Operation *first : llvm::reverse(firsts)) {
    std::optional<Ops> chain = findChain(first);
    if (!chain)
      continue;
    Operation *last = chain->back(), *root = epilogueEnds.lookup(last);
    if (!root)
      continue;
    chain->insert_range(epilogues[root]);
    if (llvm::any_of(*chain, [&](Operation *op) { return taken.contains(op); }))
      continue;
    taken.insert_range(*chain);
    Bander(*chain, last, root, budget).run();
  }
}

struct SplitIntoBandsPass : impl::SplitIntoBandsBase<SplitIntoBandsPass> {
  void runOnOperation() override {
    TargetAttr target = requireTarget(getOperation());
    if (!target)
      return signalPassFailure();
    if (target.getGpu())
      return;
    for (FuncOp function : getOperation().getOps<FuncOp>()) {
      SmallVector<mlir::Block *> blocks;
      function.walk([&](mlir::Block *block) { blocks.push_back(block); });
      for (mlir::Block *block : blocks)
        splitChains(*block, target.getCaches().getBand());
      eraseDeadOps(function.front());
    }
  }
};

} // namespace

Value sliceUnderBroadcast(GraphBuilder &graph, Value value, const Box &box) {
  Value source = peelBroadcast(value);
  Box part = box;
  for (auto [axis, extent] : llvm::enumerate(shapeOf(source)))
    if (extent == 1)
      part = part.with(axis, 0, 1);
  SmallVector<int64_t> steps(box.shape.size(), 1);
  return graph.broadcast(graph.slice(source, part.starts, steps, part.shape), box.shape);
}

} // namespace tenon
