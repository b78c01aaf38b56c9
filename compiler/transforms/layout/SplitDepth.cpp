// A deep matmul with few results has too few tiles for threads to share, and operands that no cache
// holds. This pass makes a batch of fixed chunks of its depth, and adds up their products. The
// chunks depend only on the shape, so the bits are the same for any number of threads.
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Estimator.h"
#include "compiler/dialect/Reducing.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/layout/Chunks.h"
#include "compiler/transforms/layout/Views.h"

namespace tenon {

#define GEN_PASS_DEF_SPLITDEPTH
#include "compiler/transforms/Passes.h.inc"

namespace {

constexpr int64_t chunkDepth = 1024, minDepth = 8 * chunkDepth;
/// With more results, their partial sums would outweigh the operands.
constexpr int64_t maxResults = 256 * 256;
/// With so few, a call that turns out shallow loses next to nothing, and packed weights have too
/// few panels to go round.
constexpr int64_t maxFewResults = 64 * 64, maxResultsOfWeights = 1024;

bool isWorthSplitting(MatMulOp op, Role role) {
  Expr depth = shapeOf(op.getLhs()).back(), results = elementCountOf(op);
  // Bytes are laid out by their whole depth.
  if ((hasNarrowOperands(op) && !isFloat(elementTypeOf(op.getRhs()))) || results == 0 ||
      provablyLess(depth, minDepth) ||
      llvm::any_of(op->getOperands(), [](Value x) { return peelBroadcast(x) != x; }))
    return false;
  // A backward pass finds weights among the forward one's panels, and those have no chunks.
  if (stripViews(op.getRhs()).getDefiningOp<ConstantOp>())
    return role == Role::Model && isWeight(op.getRhs()) &&
           provablyLessEqual(results, maxResultsOfWeights);
  if (estimate(depth, op) >= minDepth)
    return provablyLessEqual(results, maxResults);
  // The depth of a weight's gradient is the batch, and in a loop the extra kernels would add up.
  return role != Role::Backward && !op->getParentOfType<LoopOp>() &&
         provablyLessEqual(results, maxFewResults);
}

void split(MatMulOp op) {
  mlir::OpBuilder builder(op);
  GraphBuilder graph(builder, op.getLoc());
  int64_t batchRank = rankOf(op) - 2, lhsAxis = batchRank + 1, rhsAxis = batchRank;
  auto multiply = [&](Value lhs, Value rhs) {
    Shape shape(shapeOf(lhs));
    shape.back() = shapeOf(rhs).back();
    return cloneWith(builder, op, {lhs, rhs}, shape, getComputeType(elementTypeOf(op)))
        ->getResult(0);
  };
  Chunks lhs = cutIntoChunks(graph, op.getLhs(), lhsAxis, chunkDepth);
  Chunks rhs = cutIntoChunks(graph, op.getRhs(), rhsAxis, chunkDepth);
  Value products = multiply(graph.moveAxis(lhs.whole, lhsAxis, batchRank), rhs.whole);
  Value sum = graph.squeeze(graph.reduce(Function::Add, products, batchRank), batchRank);
  if (lhs.rest)
    sum = graph.add(sum, multiply(lhs.rest, rhs.rest));
  op.replaceAllUsesWith(graph.convert(sum, elementTypeOf(op)));
  op.erase();
}

struct SplitDepthPass : impl::SplitDepthBase<SplitDepthPass> {
  void runOnOperation() override {
    TargetAttr target = requireTarget(getOperation());
    if (!target)
      return signalPassFailure();
    // A GPU slices depth in its own tiles, and a microcontroller has one core.
    if (target.getGpu() || target.isMicrocontroller())
      return;
    for (FuncOp function : getOperation().getOps<FuncOp>())
      for (Operation *op : listOps(function))
        if (auto matmul = dyn_cast<MatMulOp>(op);
            matmul && isWorthSplitting(matmul, getRole(function)))
          split(matmul);
  }
};

} // namespace
} // namespace tenon
