// Importers wrap each channels-last convolution in transposes. This pass pushes those that follow a
// convolution down the graph until they cancel, and pulls those that remain in front of one up past
// elementwise work. Other transposes are left alone: to a matmul they are only strides.
#include "compiler/dialect/IndexMaps.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

#include "llvm/ADT/TypeSwitch.h"

namespace tenon {

#define GEN_PASS_DEF_PROPAGATETRANSPOSES
#include "compiler/transforms/Passes.h.inc"

namespace {

using Permutation = SmallVector<int64_t>;

/// Whether the op can work in any layout, its axes being the same before and after it.
bool acceptsAnyLayout(Operation *op) {
  if (auto gather = dyn_cast<GatherOp>(op))
    return rankOf(gather) == rankOf(gather.getInput());
  return isa<MapOp, ConcatOp, PadOp, SliceOp, BroadcastOp, PoolOp, ReduceOp, SoftmaxOp,
             NormalizeOp>(op);
}

/// Restates the attributes of `op` for operands that have been transposed by `permutation`.
void permuteAttributes(Operation *op, Axes permutation) {
  Permutation places = invertPermutation(permutation);
  auto permuteExprs = [&](ShapeRef values) {
    return ExprsAttr::get(op->getContext(), permute(values, permutation));
  };
  llvm::TypeSwitch<Operation *>(op)
      .Case<ConcatOp, SoftmaxOp>([&](auto op) { op.setAxis(places[op.getAxis()]); })
      .Case<ReduceOp, NormalizeOp>([&](auto op) {
        auto axes = permute(places, op.getAxes());
        llvm::sort(axes);
        op.setAxes(axes);
      })
      .Case([&](PadOp pad) {
        pad.setLowAttr(permuteExprs(pad.getLow()));
        pad.setHighAttr(permuteExprs(pad.getHigh()));
      })
      .Case([&](SliceOp slice) {
        slice.setStartsAttr(permuteExprs(slice.getStarts()));
        slice.setSteps(permute(slice.getSteps(), permutation));
      })
      .Case([&](PoolOp pool) {
        pool.setWindow(permute(pool.getWindow(), permutation));
        pool.setStrides(permute(pool.getStrides(), permutation));
        pool.setDilations(permute(pool.getDilations(), permutation));
      })
      .Case([&](GatherOp gather) {
        SmallVector<int64_t> axes;
        SmallVector<Value> indices;
        for (int64_t source : permutation) {
          int64_t axis = gather.getAxes()[source];
          axes.push_back(axis < 0 ? axis : places[axis]);
          if (axis < 0)
            indices.push_back(
                gather.getIndices()[llvm::count(gather.getAxes().take_front(source), -1)]);
        }
        gather.setAxes(axes);
        gather.getIndicesMutable().assign(indices);
      });
}

bool movesOnlyUnitAxes(TransposeOp transpose) {
  auto isLong = [&](int64_t axis) { return shapeOf(transpose.getInput())[axis] != 1; };
  return llvm::is_sorted(
      llvm::to_vector(llvm::make_filter_range(transpose.getPermutation(), isLong)));
}

class Propagator {
public:
  explicit Propagator(FuncOp function)
      : function(function), builder(function.getContext()), graph(builder, function.getLoc()) {}

  void run() {
    for (Operation *op : listOps(function))
      pushDown(op);
    eraseDeadOps(function.front());
    SmallVector<Operation *> ops = listOps(function);
    for (Operation *op : llvm::reverse(ops))
      pullUp(op);
    for (Operation *op : listOps(function))
      if (auto transpose = dyn_cast<TransposeOp>(op); transpose && movesOnlyUnitAxes(transpose))
        transpose.replaceAllUsesWith(
            at(transpose).reshape(transpose.getInput(), shapeOf(transpose)));
    eraseDeadOps(function.front());
  }

private:
  GraphBuilder &at(Operation *op) {
    builder.setInsertionPoint(op);
    graph.setLocation(op->getLoc());
    return graph;
  }

  /// The result of `op`, transposed, as computed from its transposed operands.
  Value computeTransposed(Operation *op, Axes permutation) {
    SmallVector<Value> operands;
    for (Value operand : op->getOperands()) {
      bool isFill = rankOf(operand) == 0;
      operands.push_back(isFill ? operand : transposeUnderBroadcast(at(op), operand, permutation));
    }
    Operation *copy =
        cloneWith(builder, op, operands, permute(shapeOf(op->getResult(0)), permutation));
    permuteAttributes(copy, permutation);
    return copy->getResult(0);
  }

  /// The transpose that gives `value` from a tensor in a convolution's layout, if there is one.
  TransposeOp getPendingTranspose(Value value) {
    auto transpose = value.getDefiningOp<TransposeOp>();
    return transpose && convolved.contains(transpose.getInput()) ? transpose : nullptr;
  }

  /// The pending transpose among the operands whose layout `op` should adopt.
  TransposeOp chooseLayout(Operation *op) {
    if (isa<GatherOp>(op))
      return getPendingTranspose(op->getOperand(0));
    TransposeOp choice;
    for (Value operand : op->getOperands())
      if (TransposeOp pending = getPendingTranspose(operand)) {
        // A broadcast is as cheap in one layout as in another, so it has the last word only.
        if (!pending.getInput().getDefiningOp<BroadcastOp>())
          return pending;
        choice = pending;
      } else if (convolved.contains(operand) && !operand.getDefiningOp<BroadcastOp>()) {
        return nullptr;
      }
    return choice;
  }

  void replaceWithTransposed(Operation *op, Value permuted, Axes permutation) {
    convolved.insert(permuted);
    op->getResult(0).replaceAllUsesWith(at(op).transpose(permuted, permutation));
  }

  void pushDown(Operation *op) {
    if (isa<ConvOp>(op)) {
      convolved.insert(op->getResult(0));
    } else if (auto transpose = dyn_cast<TransposeOp>(op)) {
      if (transpose.getInput().getDefiningOp<TransposeOp>())
        transpose.replaceAllUsesWith(
            at(op).transpose(transpose.getInput(), transpose.getPermutation()));
    } else if (auto reshape = dyn_cast<ReshapeOp>(op)) {
      if (TransposeOp pending = getPendingTranspose(reshape.getInput()))
        pushThroughReshape(reshape, pending);
      else if (convolved.contains(reshape.getInput()))
        convolved.insert(reshape);
    } else if (acceptsAnyLayout(op)) {
      if (TransposeOp pending = chooseLayout(op)) {
        Axes permutation = pending.getPermutation();
        replaceWithTransposed(op, computeTransposed(op, invertPermutation(permutation)),
                              permutation);
      } else if (llvm::any_of(op->getOperands(), [&](Value x) { return convolved.contains(x); })) {
        convolved.insert(op->getResult(0));
      }
    }
  }

  /// A reshape can split any axis where it lies, and merge axes that lie side by side. If those are
  /// out of order, as in a channel shuffle, a transpose among them alone comes first.
  void pushThroughReshape(ReshapeOp reshape, TransposeOp pending) {
    std::optional<SmallVector<AxisGroup>> groups =
        groupReshapedAxes(shapeOf(pending), shapeOf(reshape));
    if (!groups)
      return;
    Axes places = pending.getPermutation();
    ShapeRef stored = shapeOf(pending.getInput());

    // A group's axes in the stored tensor and in the result.
    struct Run {
      int64_t place;
      Permutation from, to;
    };
    SmallVector<Run> runs;
    Permutation newUnits;
    for (const AxisGroup &group : *groups) {
      llvm::append_range(newUnits, group.to);
      if (group.from.empty() && *group.to.begin() > 0)
        continue; // A new axis of extent 1 goes with the next group.
      Permutation from(permute(places, llvm::to_vector(group.from)));
      auto isLong = [&](int64_t place) { return stored[place] != 1; };
      auto longAxes = llvm::to_vector(llvm::make_filter_range(from, isLong));
      int64_t place = from.empty() ? -1 : from.front();
      if (!longAxes.empty()) {
        auto [first, last] = std::ranges::minmax(longAxes);
        if (llvm::count_if(llvm::seq_inclusive(first, last), isLong) != std::ssize(longAxes))
          return;
        place = first;
      }
      runs.push_back({place, from, group.to.empty() ? Permutation() : std::exchange(newUnits, {})});
    }
    llvm::append_range(runs.back().to, newUnits);
    llvm::sort(runs, [](const Run &a, const Run &b) { return a.place < b.place; });

    Permutation from, to;
    for (const Run &run : runs) {
      llvm::append_range(from, run.from);
      llvm::append_range(to, run.to);
    }
    Value ordered = at(reshape).transpose(pending.getInput(), from);
    auto reordering = ordered.getDefiningOp<TransposeOp>();
    if (reordering && movesOnlyUnitAxes(reordering))
      ordered = reordering.getInput();
    else if (reordering && llvm::is_sorted(to))
      return;
    replaceWithTransposed(reshape, graph.reshape(ordered, permute(shapeOf(reshape), to)),
                          invertPermutation(to));
  }

  void pullUp(Operation *op) {
    if (auto conv = dyn_cast<ConvOp>(op))
      awaited.insert(conv.getInput());
    if (!isa<MapOp, PadOp>(op) || op->use_empty())
      return;
    if (awaited.contains(op->getResult(0))) {
      awaited.insert_range(op->getOperands());
      return;
    }
    // A transpose that moves the batch axis, as for a filter's gradient, is no change of layout:
    // the convolution reads through it.
    auto first = dyn_cast<TransposeOp>(*op->user_begin());
    if (!first || rankOf(first) == 0 || first.getPermutation()[0] != 0 ||
        !llvm::all_of(op->getUsers(), [&](Operation *user) {
          auto transpose = dyn_cast<TransposeOp>(user);
          return transpose && awaited.contains(transpose) &&
                 transpose.getPermutation() == first.getPermutation();
        }))
      return;
    Value permuted = computeTransposed(op, first.getPermutation());
    awaited.insert_range(permuted.getDefiningOp()->getOperands());
    for (Operation *user : llvm::to_vector(op->getUsers())) {
      awaited.erase(user->getResult(0));
      user->getResult(0).replaceAllUsesWith(permuted);
      user->erase();
    }
    op->erase();
  }

  FuncOp function;
  mlir::OpBuilder builder;
  GraphBuilder graph;
  /// Values that still have the layout in which a convolution produced them.
  llvm::DenseSet<Value> convolved;
  /// Values on their way to a convolution, in the layout that it takes.
  llvm::DenseSet<Value> awaited;
};

struct PropagateTransposesPass : impl::PropagateTransposesBase<PropagateTransposesPass> {
  void runOnOperation() override {
    for (FuncOp function : getOperation().getOps<FuncOp>())
      if (!function.isExternal())
        Propagator(function).run();
  }
};

} // namespace
} // namespace tenon
