// An if gives only what is new of a state, and one append after it puts that in place. So a branch
// that starts a state anew overwrites it only once the call can no longer fail.
#include "compiler/import/Appends.h"

#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/BranchExtents.h"
#include "compiler/dialect/ScheduleOps.h"

#include "llvm/ADT/MapVector.h"

namespace tenon {
namespace {

/// What one branch makes of a state: it keeps so many entries along an axis, and adds `items`.
struct Update {
  Expr kept;
  Value items;
};

class BranchRewriter {
public:
  BranchRewriter(IfOp branches, const std::map<std::string, int64_t> &limits)
      : branches(branches), limits(limits), builder(branches), graph(builder, branches.getLoc()),
        extents(graph, branches) {}

  /// `result` of the function is a result of the if, and the next value of `state`.
  llvm::Error rewrite(mlir::BlockArgument state, mlir::OpOperand &result) {
    unsigned position = cast<mlir::OpResult>(result.get()).getResultNumber();
    auto nexts = llvm::map_to_vector(branches->getRegions(), [&](mlir::Region &region) {
      return extents.findOriginal(region.front().getTerminator()->getOperand(position));
    });
    std::optional<size_t> axis = findAxis(state);
    if (!axis || nexts[0].getType() == nexts[1].getType() || !isOnlyUsedInside(state) ||
        elementTypeOf(result.get()) != elementTypeOf(state) ||
        rankOf(result.get()) != rankOf(state))
      return llvm::Error::success();

    std::string name = getArgumentName(branches->getParentOfType<FuncOp>(), state.getArgNumber());
    SmallVector<Update, 2> updates;
    Shape lengths;
    for (auto [region, next] : llvm::zip(branches->getRegions(), nexts)) {
      builder.setInsertionPoint(region.front().getTerminator());
      updates.push_back(findUpdate(state, next, *axis, name));
      if (std::optional<std::string> error = graph.takeError())
        return llvm::createStringError(*error);
      lengths.push_back(shapeOf(updates.back().items)[*axis]);
    }

    Shape shape(shapeOf(state));
    shape[*axis] = extents.choose(lengths[0], lengths[1]);
    for (auto [region, update] : llvm::zip(branches->getRegions(), updates)) {
      Operation *yield = region.front().getTerminator();
      builder.setInsertionPoint(yield);
      yield->insertOperands(yield->getNumOperands(), extents.restate(update.items, shape));
    }
    const Expr &extent = shapeOf(state)[*axis];
    shape[*axis] = grows(extent)
                       ? extents.choose(updates[0].kept + lengths[0], updates[1].kept + lengths[1])
                       : extent;
    appends.push_back({state, &result, *axis, shape});
    return llvm::Error::success();
  }

  /// Gives the if its further results, and appends those just before the function returns.
  void finish() {
    builder.setInsertionPoint(branches);
    auto op = IfOp::create(builder, branches.getLoc(),
                           branches.getThenRegion().front().getTerminator()->getOperandTypes(),
                           branches.getCondition());
    op.getThenRegion().takeBody(branches.getThenRegion());
    op.getElseRegion().takeBody(branches.getElseRegion());
    branches.replaceAllUsesWith(op.getResults().drop_back(appends.size()));
    branches.erase();
    builder.setInsertionPoint(op->getBlock()->getTerminator());
    for (auto [append, items] : llvm::zip(appends, op.getResults().take_back(appends.size())))
      append.result->set(AppendOp::create(builder, op.getLoc(),
                                          typeOf(items).withShape(append.shape), append.state,
                                          items, append.axis));
  }

private:
  struct Append {
    Value state;
    mlir::OpOperand *result;
    size_t axis;
    Shape shape;
  };

  bool grows(const Expr &extent) const { return limits.contains(extent.getSymbol().str()); }

  /// The one axis that grows. A state without one is kept or replaced whole, along any.
  std::optional<size_t> findAxis(Value state) const {
    ShapeRef shape = shapeOf(state);
    auto axes = llvm::filter_to_vector(llvm::seq(shape.size()),
                                       [&](size_t axis) { return grows(shape[axis]); });
    if (shape.empty() || axes.size() > 1 || isComplex(elementTypeOf(state)))
      return std::nullopt;
    return axes.empty() ? 0 : axes[0];
  }

  bool isOnlyUsedInside(Value state) const {
    return llvm::all_of(state.getUsers(),
                        [&](Operation *user) { return branches->isProperAncestor(user); });
  }

  Update findUpdate(Value state, Value next, size_t axis, StringRef name) {
    Shape shape(shapeOf(state));
    Expr extent = shape[axis];
    // Exporters have a branch that leaves a cache alone give a tensor that it could never be.
    bool isPlaceholder = llvm::any_of(llvm::zip(shapeOf(next), shape), [&](const auto &pair) {
      return std::get<0>(pair) == 0 && !grows(std::get<1>(pair));
    });
    if (next == state || isPlaceholder) {
      shape[axis] = 0;
      return {extent, graph.splat(elementTypeOf(state), shape, 0)};
    }
    Update update{0, next};
    if (grows(extent)) {
      auto concat = next.getDefiningOp<ConcatOp>();
      if (concat && concat.getAxis() == axis && concat->getBlock() == builder.getBlock())
        if (auto append = makeAppend(state, next).getDefiningOp<AppendOp>())
          update = {extent, append.getItems()};
      shape[axis] = shapeOf(update.items)[axis];
    }
    update.items = graph.conform(update.items, typeOf(state).withShape(shape),
                                 "the next value of state \"" + name + "\"");
    return update;
  }

  IfOp branches;
  const std::map<std::string, int64_t> &limits;
  mlir::OpBuilder builder;
  GraphBuilder graph;
  BranchExtents extents;
  SmallVector<Append> appends;
};

} // namespace

Value makeAppend(Value state, Value next) {
  auto concat = next.getDefiningOp<ConcatOp>();
  if (!concat || concat.getInputs()[0] != state || isComplex(elementTypeOf(state)))
    return next;
  mlir::OpBuilder builder(concat);
  GraphBuilder graph(builder, concat.getLoc());
  Value items = graph.concat(concat.getInputs().drop_front(), int64_t(concat.getAxis()));
  Value append =
      AppendOp::create(builder, concat.getLoc(), concat.getType(), state, items, concat.getAxis());
  concat.replaceAllUsesWith(append);
  concat.erase();
  return append;
}

llvm::Error appendBehindIfs(FuncOp function, ArrayRef<StatePair> pairs,
                            const std::map<std::string, int64_t> &limits) {
  Operation *results = function.front().getTerminator();
  llvm::MapVector<IfOp, SmallVector<StatePair>> groups;
  for (StatePair pair : pairs)
    if (auto branches = results->getOperand(pair.second).getDefiningOp<IfOp>())
      groups[branches].push_back(pair);
  for (auto &[branches, group] : groups) {
    BranchRewriter rewriter(branches, limits);
    for (auto [input, output] : group)
      if (llvm::Error error =
              rewriter.rewrite(function.getArgument(input), results->getOpOperand(output)))
        return error;
    rewriter.finish();
  }
  return llvm::Error::success();
}

} // namespace tenon
