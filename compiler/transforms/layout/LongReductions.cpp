// Threads divide a kernel's results, so a reduction to a few would run on one. And a sum of long
// columns would go down all rows for each vector. Both are mended by reducing chunks, and then
// their results. The chunks follow from the shape alone, so any number of threads gives the same
// bits.
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Estimator.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/layout/Chunks.h"

namespace tenon {

#define GEN_PASS_DEF_SPLITLONGREDUCTIONS
#include "compiler/transforms/Passes.h.inc"

namespace {

/// Fewer take one thread less time than waking another would.
constexpr int64_t minElements = 1 << 17;
/// A chunk has about this many elements, and at least this many rows, all of which are read at
/// once.
constexpr int64_t chunkElements = 8192, minChunkRows = 16;
/// A thread takes results side by side in runs, and many threads need this many of those.
constexpr int64_t runResults = 64, ampleShares = 64;

/// The terms that each chunk should have, or 0 to leave the reduction whole.
int64_t chooseChunk(ReduceOp op, CachesAttr caches) {
  int64_t elements = estimateElements(op.getInput()), results = estimateElements(op);
  if (elements < minElements || results <= 0)
    return 0;
  int64_t terms = elements / results;
  int64_t row =
      std::max<int64_t>(estimate(product(shapeOf(op).drop_front(op.getAxes().back())), op), 1);
  bool hasFewShares = results / std::min(row, runResults) < ampleShares;
  bool leavesCache =
      row > runResults && terms * row > caches.getSecond() / getByteSize(elementTypeOf(op));
  int64_t chunk = std::max(chunkElements / row, minChunkRows);
  return (hasFewShares || leavesCache) && terms >= 4 * chunk ? chunk : 0;
}

/// A divisor of `extent` near `wanted`, which leaves no rest, or else `wanted`.
int64_t chooseLength(const Expr &extent, int64_t wanted) {
  for (int64_t length = wanted; length * 2 > wanted && length > 1; --length)
    if (exactDiv(extent, length))
      return length;
  return wanted;
}

/// Reduces `axes`, of which the first in runs of `length`.
Value reduceRuns(GraphBuilder &graph, Function function, Value input, Axes axes, int64_t length) {
  int64_t axis = axes.front();
  auto [runs, rest] = cutIntoChunks(graph, input, axis, length);
  auto shifted = llvm::map_to_vector(axes, [](int64_t each) { return each + 1; });
  Value whole = graph.squeeze(graph.reduce(function, runs, shifted), axis + 1);
  return rest ? graph.concat({whole, graph.reduce(function, rest, axes)}, axis) : whole;
}

/// A chunk has the innermost of the reduced axes, and a part of the next. Gives the second stage.
ReduceOp split(ReduceOp op, int64_t chunk) {
  Axes axes = op.getAxes();
  size_t inner = 0;
  for (; inner + 1 < axes.size(); ++inner) {
    int64_t extent = estimate(shapeOf(op.getInput())[axes[axes.size() - 1 - inner]], op);
    if (extent > 2 * chunk)
      break;
    chunk = std::max<int64_t>(chunk / std::max<int64_t>(extent, 1), 1);
  }
  Axes cut = axes.take_back(inner + 1);
  mlir::OpBuilder builder(op);
  GraphBuilder graph(builder, op.getLoc());
  Value input = widen(graph, op.getInput());
  Value partial = chunk < 2 ? graph.reduce(op.getFunction(), input, cut.drop_front())
                            : reduceRuns(graph, op.getFunction(), input, cut,
                                         chooseLength(shapeOf(input)[cut.front()], chunk));
  Value total = graph.reduce(op.getFunction(), partial, axes.drop_back(inner));
  op.replaceAllUsesWith(graph.convert(total, elementTypeOf(op)));
  op.erase();
  return total.getDefiningOp<ReduceOp>();
}

struct SplitLongReductionsPass : impl::SplitLongReductionsBase<SplitLongReductionsPass> {
  void runOnOperation() override {
    TargetAttr target = requireTarget(getOperation());
    if (!target)
      return signalPassFailure();
    if (target.getGpu() || target.isMicrocontroller())
      return;
    for (FuncOp function : getOperation().getOps<FuncOp>())
      for (Operation *op : listOps(function))
        for (auto stage = dyn_cast<ReduceOp>(op); stage && !stage.getAxes().empty();) {
          int64_t chunk = chooseChunk(stage, target.getCaches());
          stage = chunk ? split(stage, chunk) : nullptr;
        }
  }
};

} // namespace
} // namespace tenon
