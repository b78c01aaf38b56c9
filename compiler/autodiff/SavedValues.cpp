// The saved values are a minimum cut, by bytes, between the results of ops that are too dear to
// repeat and the values that the backward pass uses.
#include "compiler/autodiff/SavedValues.h"

#include "compiler/autodiff/MinimumCut.h"
#include "compiler/autodiff/Replay.h"
#include "compiler/dialect/Estimator.h"
#include "compiler/dialect/Reducing.h"

namespace tenon::autodiff {
namespace {

/// The cost of a byte that the forward pass writes anyway, and of one that it would have kept in a
/// register. The latter may also take a kernel of its own.
constexpr double storedByteCost = 2, extraByteCost = 3, extraKernelCost = 64;
/// Recomputing goes through at most this many values that the forward pass stored. A longer chain,
/// such as a residual stream, would be live all at once in the backward pass.
constexpr unsigned maxRecomputedStages = 2;

bool isCheap(Operation *op) {
  return !isa<Reducing>(op) && !isa<ScatterOp, Composite, ExternOp>(op) && op->getNumRegions() == 0;
}

class Chooser {
public:
  Chooser(mlir::Block &block, ValueRange results)
      : block(block), sizes(block.getParentOp()), forward(findProducers(block, results)),
        results(llvm::from_range, results) {
    SmallVector<Value> sizeValues;
    for (SizeOp size : block.getOps<SizeOp>())
      sizeValues.push_back(size.getValue());
    forward.insert_range(findProducers(block, sizeValues));
  }

  SmallVector<Value> choose(ValueRange needed) {
    if (!isa<FuncOp>(block.getParentOp()))
      for (Value carried : block.getArguments())
        cut.markSource(addNode(carried, /*stages=*/0));
    llvm::DenseSet<Operation *> relevant = findProducers(block, needed);
    for (Operation &op : block)
      if (relevant.contains(&op))
        visit(&op);
    for (Value value : needed)
      if (auto node = nodes.find(value); node != nodes.end())
        cut.markSink(node->second.id);
    return llvm::map_to_vector(cut.solve(), [&](unsigned node) { return values[node]; });
  }

private:
  struct Vertex {
    unsigned id, stages;
  };

  /// The room for a saved value is set aside before the call, and a loop stacks values of one
  /// shape.
  bool canSave(Value value) const {
    return !sizes.occurIn(isa<FuncOp>(block.getParentOp()) ? sizes.getLargestShape(shapeOf(value))
                                                           : Shape(shapeOf(value)));
  }

  /// What only the backward pass needs is computed once, wherever that is.
  bool isRepeatable(Operation *op) const { return isCheap(op) || !forward.contains(op); }

  /// A guess at fusion: maps and joins take their operands from registers.
  bool isStored(Value value) const {
    return isa<mlir::BlockArgument>(value) || results.contains(value) ||
           llvm::any_of(value.getUsers(), [&](Operation *user) {
             return forward.contains(user) && !isa<MapOp, ConcatOp, PadOp>(user);
           });
  }

  int64_t getCost(Value value) const {
    if (!canSave(value))
      return MinimumCut::infinite;
    Operation *op = value.getDefiningOp();
    // Merging transposed axes takes a copy, which the forward pass may have to make anyway.
    bool isCopy = llvm::isa_and_present<ReshapeOp>(op) &&
                  op->getOperand(0).getDefiningOp<TransposeOp>() &&
                  rankOf(value) < rankOf(op->getOperand(0));
    if (llvm::isa_and_present<BroadcastOp, ReshapeOp, TransposeOp>(op) && !isCopy)
      return MinimumCut::infinite;
    double bytes = getByteSize(elementTypeOf(value));
    for (const Expr &extent : shapeOf(value))
      bytes *= double(std::max<int64_t>(estimate(extent, block.getParentOp()), 1));
    double cost = isStored(value) && !llvm::isa_and_present<SliceOp>(op)
                      ? bytes * storedByteCost
                      : bytes * extraByteCost + extraKernelCost;
    return int64_t(std::min(cost, double(MinimumCut::maxCost)));
  }

  unsigned addNode(Value value, unsigned stages) {
    unsigned id = cut.addNode(getCost(value));
    nodes[value] = {id, stages};
    values.push_back(value);
    return id;
  }

  void visit(Operation *op) {
    SmallVector<unsigned> inputs;
    unsigned stages = 0;
    for (Value input : getDependencies(op))
      if (auto node = nodes.find(input); node != nodes.end()) {
        inputs.push_back(node->second.id);
        stages = std::max(stages, node->second.stages);
      }
    stages += isa<MapOp>(op) && isStored(op->getResult(0));
    bool isSource = !isRepeatable(op) || stages > maxRecomputedStages;
    if (!llvm::all_of(op->getResults(), [&](Value result) { return canSave(result); })) {
      isSource = false;
      stages = std::min(stages, maxRecomputedStages);
    }
    // What follows cheaply from the arguments alone is never saved, and needs no node.
    if (!isSource && inputs.empty())
      return;
    for (Value result : op->getResults()) {
      unsigned id = addNode(result, isSource ? 0 : stages);
      if (isSource)
        cut.markSource(id);
      else
        for (unsigned input : inputs)
          cut.addEdge(input, id);
    }
  }

  mlir::Block &block;
  Sizes sizes;
  llvm::DenseSet<Operation *> forward;
  llvm::DenseSet<Value> results;
  MinimumCut cut;
  llvm::DenseMap<Value, Vertex> nodes;
  SmallVector<Value> values;
};

} // namespace

SmallVector<Value> chooseSavedValues(mlir::Block &block, ValueRange results, ValueRange needed) {
  return Chooser(block, results).choose(needed);
}

} // namespace tenon::autodiff
