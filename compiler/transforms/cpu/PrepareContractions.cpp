// Decides which contractions run in register tiles, and lays out their operands: a tile streams
// rows of the right-hand side with unit stride, and steps through the left-hand side linearly.
#include "compiler/dialect/Constants.h"
#include "compiler/dialect/Device.h"
#include "compiler/dialect/GraphBuilder.h"
#include "compiler/dialect/NarrowProducts.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/transforms/Contractions.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/cpu/CachedKeys.h"

#include <map>

namespace tenon {

#define GEN_PASS_DEF_PREPARECONTRACTIONS
#include "compiler/transforms/Passes.h.inc"

namespace {

/// A whole number of vectors on every CPU, so that all variants share the panels.
constexpr int64_t panelBytes = cacheLineBytes;
/// A computed operand is packed at run time if enough of the other operand reuses it, and it either
/// outgrows the first-level cache or has steps so long that they fall into few of the cache's sets.
constexpr int64_t minReuse = 32, minPackedBytes = 64 << 10, minPackedStepBytes = 1 << 10;

/// A window over planes of channels is better served by one pass that interleaves them. The
/// gradient of a filter is different: there the batch plays the channels, and rows lie side by
/// side.
bool isChannelsFirst(Operation *conv, ArrayRef<std::optional<Expr>> strides) {
  return shapeOf(conv->getOperand(0)).back() != 1 && strides.back() != Expr(1) &&
         strides.front() != Expr(1);
}

class Preparer {
public:
  explicit Preparer(FuncOp function)
      : function(function), builder(function), graph(builder, function.getLoc()) {}

  void run() {
    branchOnSingleQueries(function);
    eraseDeadOps(function.front());
    cutLongViewChains(function);
    SmallVector<Operation *> contractions;
    for (Operation *op : listOps(function))
      if (isContraction(op) && (getLaneDepth(op) > 1 || suitsTiles(op)))
        contractions.push_back(op);
    for (Operation *op : contractions)
      prepare(op);
    foldTransposedWeights(function, packedViews);
    eraseDeadOps(function.front());
    releaseUnusedWeights(function->getParentOfType<ModuleOp>());
  }

private:
  void prepare(Operation *op) {
    op->setAttr(tiledAttribute, builder.getUnitAttr());
    graph.setLocation(op->getLoc());

    // Rows may lie anywhere, but the loops over depth must not divide.
    SmallVector<std::optional<Expr>> strides = getStrides(op->getOperand(0));
    // The elements of a lane are loaded as one.
    if (getLaneDepth(op) > 1 && strides[getLaneAxis(shapeOf(op->getOperand(0)))] != Expr(1))
      strides.back().reset();
    if (isa<MatMulOp>(op)
            ? !strides.back()
            : llvm::is_contained(strides, std::nullopt) || isChannelsFirst(op, strides))
      op->setOperand(0, copyDensely(op->getOperand(0)));

    if (getLaneDepth(op) > 1)
      return; // PackLanes does the rest.
    if (isa<MatMulOp>(op))
      packTransposedLhs(op);

    Value rhs = op->getOperand(1), matrix = getSharedMatrix(op, rhs);
    ShapeRef shape = shapeOf(rhs);
    size_t batchRank = isa<MatMulOp>(op) ? shape.size() - 2 : 0;
    int64_t rows = product(shapeOf(op->getResult(0)).drop_back()).estimate();
    Value &prepared = preparedMatrices[matrix][batchRank ? -1 : getGroupCount(op)];
    if (!prepared)
      prepared = layOut(
          op, matrix, batchRank, getGroupCount(op),
          rows / std::max<int64_t>(product(shapeOf(matrix).take_front(batchRank)).estimate(), 1));
    builder.setInsertionPoint(op);
    op->setOperand(1, graph.broadcast(prepared, shape));
    shareWithGathers(matrix, prepared);
    releaseIfDead(rhs);
  }

  /// A table of embeddings that is also the last layer's weight is stored once, in panels.
  void shareWithGathers(Value matrix, Value prepared) {
    auto transpose = matrix.getDefiningOp<TransposeOp>();
    auto table = (transpose ? transpose.getInput() : matrix).getDefiningOp<ConstantOp>();
    if (!table || !isWeight(prepared) || stripViews(prepared) == table)
      return;
    for (mlir::OpOperand &use : llvm::make_early_inc_range(table->getUses())) {
      if (!isa<GatherOp>(use.getOwner()) || use.getOperandNumber() != 0)
        continue;
      // The panels and their views must come before the gather.
      for (Value value = prepared; value;) {
        Operation *op = value.getDefiningOp();
        op->moveAfter(table);
        value = isa<View>(op) ? op->getOperand(0) : Value();
      }
      builder.setInsertionPoint(use.getOwner());
      use.set(transpose ? graph.transpose(prepared, invertPermutation(transpose.getPermutation()))
                        : prepared);
      packedViews.insert(use.get());
    }
  }

  /// A transposed left-hand side, as in the gradient of a weight, is walked just like a right-hand
  /// side, and gains as much from panels.
  void packTransposedLhs(Operation *op) {
    Value lhs = op->getOperand(0);
    int64_t rank = rankOf(lhs);
    if (getStrides(lhs)[rank - 2] != Expr(1) || isWeight(lhs))
      return;
    builder.setInsertionPoint(op);
    Value matrix = graph.moveAxis(lhs, -1, -2);
    // Its elements are read one at a time, so the copy takes more reuse to pay for.
    Value packed = layOut(op, matrix, rank - 2, 1, shapeOf(op->getResult(0)).back().estimate() / 4);
    builder.setInsertionPoint(op);
    if (packed != matrix)
      op->setOperand(0, graph.moveAxis(packed, -1, -2));
  }

  /// Frees a weight as soon as it is packed, so that the model is not in memory twice.
  void releaseIfDead(Value value) {
    while (value.use_empty() && llvm::isa_and_present<View, ConstantOp>(value.getDefiningOp())) {
      Operation *op = value.getDefiningOp();
      preparedMatrices.erase(value);
      if (auto constant = dyn_cast<ConstantOp>(op)) {
        deadBytes += int64_t(getTensor(constant).getBytes().size());
        op->erase();
        break;
      }
      value = op->getOperand(0);
      op->erase();
    }
    if (deadBytes > 16 << 20) {
      releaseUnusedWeights(function->getParentOfType<ModuleOp>());
      deadBytes = 0;
    }
  }

  /// `matrix` is [batch..., depth..., groups * columns]. Packed, it is stored as
  /// [batch, groups, panels, depth, panel width] and seen through views in its old shape. Each
  /// element is used `reuse` times.
  Value layOut(Operation *op, Value matrix, size_t batchRank, int64_t groups, int64_t reuse) {
    ShapeRef shape = shapeOf(matrix);
    int64_t size = getByteSize(elementTypeOf(matrix));
    int64_t width = panelBytes / getByteSize(getComputeType(elementTypeOf(op->getResult(0))));
    Expr batch = product(shape.take_front(batchRank));
    Expr depth = product(shape.drop_front(batchRank).drop_back());
    Expr columns = floorDiv(shape.back(), groups), panels = ceilDiv(columns, width);

    SmallVector<std::optional<Expr>> strides = getStrides(matrix);
    bool canStream = strides.back() == Expr(1) &&
                     !llvm::is_contained(ArrayRef(strides).drop_front(batchRank), std::nullopt);
    bool isFar = (depth * columns).estimate() * size >= minPackedBytes ||
                 strides[strides.size() - 2].value_or(0).estimate() * size >= minPackedStepBytes;
    bool isPacked = strides[strides.size() - 2] == Expr(width) && columns == width;

    builder.setInsertionPointAfterValue(matrix);
    Value packed;
    std::optional<HostTensor> weight = readWeight(matrix);
    if (weight) {
      packed = graph.constant(
          packPanels(*weight, *getStaticShape({batch, groups, panels, depth, width})));
    } else if (columns == panels * width &&
               (!canStream || (isFar && !isPacked && reuse >= minReuse))) {
      packed = copyDensely(graph.transpose(
          graph.reshape(matrix, {batch, depth, groups, panels, width}), {0, 2, 3, 1, 4}));
    } else {
      return canStream ? matrix : copyDensely(matrix);
    }
    Value unpacked = graph.transpose(packed, {0, 3, 1, 2, 4});
    packedViews.insert(unpacked);
    unpacked = graph.reshape(unpacked, {batch, depth, groups, panels * width});
    return graph.reshape(graph.sliceAxis(unpacked, 3, 0, columns), shape);
  }

  FuncOp function;
  mlir::OpBuilder builder;
  GraphBuilder graph;
  /// By the right-hand side and how its axes are read: its groups, or -1 with batch axes.
  llvm::DenseMap<Value, std::map<int64_t, Value>> preparedMatrices;
  llvm::DenseSet<Value> packedViews;
  int64_t deadBytes = 0;
};

struct PrepareContractionsPass : impl::PrepareContractionsBase<PrepareContractionsPass> {
  void runOnOperation() override {
    for (FuncOp function : getOperation().getOps<FuncOp>())
      Preparer(function).run();
  }
};

} // namespace
} // namespace tenon
