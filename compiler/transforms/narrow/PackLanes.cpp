// Stores the right-hand side of a narrow contraction in panels with the steps of each lane side by
// side, and gives it back through views in its old shape.
#include "compiler/dialect/Constants.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/transforms/Contractions.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/narrow/ShortSums.h"

#include "compiler/dialect/Compounds.h"
#include <map>

namespace tenon {

#define GEN_PASS_DEF_PACKLANES
#include "compiler/transforms/Passes.h.inc"

namespace {

class Packer {
public:
  explicit Packer(FuncOp function)
      : function(function), builder(function), graph(builder, function.getLoc()) {}

  void run() {
    for (Operation *op : listOps(function))
      if (getLaneDepth(op) > 1)
        prepare(op);
    eraseDeadOps(function.front());
  }

private:
  struct Packed {
    Value matrix;
    std::optional<ShortSums> sums;
  };

  void prepare(Operation *op) {
    graph.setLocation(op->getLoc());
    Value matrix = getSharedMatrix(op, op->getOperand(1));
    std::optional<ShortSums> sums = ShortSums::find(op);
    Packed &packed = known[matrix][{isa<MatMulOp>(op) ? -1 : getGroupCount(op), getLaneDepth(op),
                                    sums ? sums->run : 0}];
    if (!packed.matrix)
      packed = pack(op, matrix, sums);
    op->removeAttr(ShortSums::attribute);
    if (packed.sums)
      packed.sums->attach(op);
    builder.setInsertionPoint(op);
    op->setOperand(1, graph.broadcast(packed.matrix, shapeOf(op->getOperand(1))));
  }

  Packed pack(Operation *op, Value matrix, std::optional<ShortSums> sums) {
    ShapeRef shape = shapeOf(matrix);
    int64_t groups = getGroupCount(op), laneDepth = getLaneDepth(op);
    Expr batch = isa<MatMulOp>(op) ? product(shape.drop_back(2)) : 1;
    Expr depth = product(getReductionExtents(op)), steps = floorDiv(depth, laneDepth);
    Expr columns = floorDiv(shape.back(), groups), panels = ceilDiv(columns, panelColumns);
    Shape packedShape{batch, groups, panels, steps, panelColumns, laneDepth};

    builder.setInsertionPointAfterValue(matrix);
    Value packed;
    if (std::optional<HostTensor> weight = readWeight(matrix)) {
      HostTensor tensor = packPanels(*weight, *getStaticShape(packedShape));
      packed = graph.constant(sums ? narrow::spillLargeWeights(tensor, *sums) : tensor);
      if (sums)
        packed = graph.reshape(graph.sliceAxis(packed, 0, 0, sums->panelBytes), packedShape);
    } else {
      sums.reset();
      // Whole panels let the kernel read whole vectors at the edge.
      Value padded = graph.reshape(matrix, {batch, depth, groups, columns});
      padded = padAxis(graph, padded, 3, 0, panels * panelColumns - columns);
      padded = graph.reshape(padded, {batch, steps, laneDepth, groups, panels, panelColumns});
      padded = graph.transpose(padded, {0, 3, 4, 1, 5, 2});
      packed = CopyOp::create(builder, op->getLoc(), padded.getType(), padded);
    }
    Value unpacked = graph.reshape(graph.transpose(packed, {0, 3, 5, 1, 2, 4}),
                                   {batch, depth, groups, panels * panelColumns});
    return {graph.reshape(graph.sliceAxis(unpacked, 3, 0, columns), shape), sums};
  }

  FuncOp function;
  mlir::OpBuilder builder;
  GraphBuilder graph;
  /// By the matrix, its groups or -1 with batch axes, its lane depth and its run.
  llvm::DenseMap<Value, std::map<std::array<int64_t, 3>, Packed>> known;
};

struct PackLanesPass : impl::PackLanesBase<PackLanesPass> {
  void runOnOperation() override {
    for (FuncOp function : getOperation().getOps<FuncOp>())
      Packer(function).run();
    releaseUnusedWeights(getOperation());
  }
};

} // namespace
} // namespace tenon
