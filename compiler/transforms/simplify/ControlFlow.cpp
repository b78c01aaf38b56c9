// Simplifies tenon.if and tenon.loop: decides what is known, drops what is unused, and moves out of
// loops what is the same in every iteration.
#include "compiler/dialect/Sizes.h"
#include "compiler/reference/Evaluator.h"
#include "compiler/transforms/simplify/Rules.h"

#include "mlir/IR/Iterators.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tenon::simplify {
namespace {

bool isDefinedOutside(Value value, Operation *op) {
  return !op->isAncestor(value.getParentBlock()->getParentOp());
}

bool inlineDecidedBranch(IfOp op) {
  std::optional<double> condition = matchNumber(op.getCondition());
  if (!condition)
    return false;
  mlir::Block &taken = op->getRegion(*condition != 0 ? 0 : 1).front();
  op->replaceAllUsesWith(taken.getTerminator()->getOperands());
  taken.getTerminator()->erase();
  op->getBlock()->getOperations().splice(op->getIterator(), taken.getOperations());
  op.erase();
  return true;
}

bool skipEmptyLoop(LoopOp loop) {
  bool isSkipped = loop.getConditional() && matchNumber(loop.getInitial()[0]) == 0;
  if (!isSkipped && (!loop.hasCount() || loop.getTripCount() != 0))
    return false;
  mlir::OpBuilder builder(loop);
  GraphBuilder graph(builder, loop.getLoc());
  SmallVector<Value> results(loop.getInitial());
  for (Value stack : loop.getResults().drop_front(results.size()))
    results.push_back(graph.splat(elementTypeOf(stack), shapeOf(stack), 0));
  loop->replaceAllUsesWith(results);
  loop.erase();
  return true;
}

/// Removes results that have no use, and what yields them.
void eraseResults(Operation *op, const llvm::BitVector &unused) {
  for (mlir::Region &region : op->getRegions())
    region.front().getTerminator()->eraseOperands(unused);
  mlir::IRRewriter(op->getContext()).eraseOpResults(op, unused);
}

bool pruneResults(IfOp op) {
  llvm::BitVector unused;
  for (auto [result, first, second] :
       llvm::zip_equal(op.getResults(), op.getThenRegion().front().getTerminator()->getOperands(),
                       op.getElseRegion().front().getTerminator()->getOperands())) {
    if (first == second)
      result.replaceAllUsesWith(first);
    unused.push_back(result.use_empty());
  }
  if (unused.none())
    return false;
  eraseResults(op, unused);
  return true;
}

/// A carried value is needed if it is used after the loop, or goes into one that is needed.
llvm::BitVector findNeededResults(LoopOp loop) {
  mlir::Block *body = loop.getBody();
  llvm::BitVector needed(loop.getNumResults());
  llvm::SetVector<Value> reached;
  auto need = [&](unsigned position) {
    needed.set(position);
    reached.insert(body->getTerminator()->getOperand(position));
  };
  for (mlir::OpResult result : loop.getResults())
    if (!result.use_empty() || (loop.getConditional() && result.getResultNumber() == 0))
      need(result.getResultNumber());
  for (Operation &op : body->without_terminator())
    if (!mlir::isMemoryEffectFree(&op))
      reached.insert_range(getDependencies(&op));
  for (size_t next = 0; next < reached.size(); ++next) {
    Value value = reached[next];
    if (value.getParentBlock() != body)
      continue;
    if (auto argument = dyn_cast<mlir::BlockArgument>(value))
      need(argument.getArgNumber());
    else
      reached.insert_range(getDependencies(value.getDefiningOp()));
  }
  return needed;
}

bool pruneResults(LoopOp loop) {
  mlir::Block *body = loop.getBody();
  for (auto [initial, argument, next, result] :
       llvm::zip(loop.getInitial(), body->getArguments(), body->getTerminator()->getOperands(),
                 loop.getResults()))
    if (next == argument || next == initial) {
      argument.replaceAllUsesWith(initial);
      result.replaceAllUsesWith(initial);
    }
  llvm::BitVector unused = findNeededResults(loop).flip(), unusedCarried = unused;
  if (unused.none())
    return false;
  unusedCarried.resize(body->getNumArguments());
  loop->eraseOperands(unusedCarried);
  eraseResults(loop, unused);
  eraseDeadOps(*body);
  body->eraseArguments(unusedCarried);
  return true;
}

/// Whether `op` is valid for any dimensions. Others may rely on a requirement in their loop, or on
/// the loop running at all.
bool cannotFail(Operation *op) {
  if (op->getNumResults() != 1 ||
      isa<GatherOp, ScatterOp, IfOp, LoopOp, ExternOp, SortOp, SuppressOp>(op))
    return false;
  if (isa<MapOp, TransposeOp, ConcatOp, ReduceOp, SoftmaxOp, NormalizeOp, MatMulOp>(op))
    return true;
  ShapeRef shape = shapeOf(op->getResult(0));
  return llvm::all_of(shape, provablyNonNegative) &&
         llvm::TypeSwitch<Operation *, bool>(op)
             .Case([&](ReshapeOp reshape) {
               return typeOf(reshape.getInput()).getElementCount() == product(shape);
             })
             .Case([](BroadcastOp broadcast) { return peelBroadcast(broadcast) != broadcast; })
             .Case([](PadOp pad) {
               return llvm::all_of(pad.getLow(), provablyNonNegative) &&
                      llvm::all_of(pad.getHigh(), provablyNonNegative);
             })
             .Case([&](SliceOp slice) {
               return llvm::all_of_zip(
                   slice.getSourceIndex(makeIndices(shape)), shapeOf(slice.getInput()),
                   [](const Expr &source, const Expr &extent) {
                     return provablyNonNegative(source) && provablyLess(source, extent);
                   });
             })
             .Default(true);
}

bool mentionsCounter(Operation *op, LoopOp loop) {
  bool isMentioned = false;
  for (mlir::NamedAttribute attribute : op->getAttrs())
    if (auto exprs = dyn_cast<ExprsAttr>(attribute.getValue()))
      for (const Expr &expr : exprs.getValue())
        isMentioned |= expr.mentions(loop.getCounter());
  return isMentioned;
}

bool hoistInvariants(LoopOp loop) {
  bool hasChanged = false;
  Sizes inner(loop);
  for (Operation &op : llvm::make_early_inc_range(loop.getBody()->without_terminator()))
    if (llvm::all_of(op.getOperands(), [&](Value x) { return isDefinedOutside(x, loop); }) &&
        !mentionsCounter(&op, loop) && !inner.occurIn(&op) && cannotFail(&op)) {
      op.moveBefore(loop);
      hasChanged = true;
    }
  return hasChanged;
}

} // namespace

bool simplifyControlFlow(FuncOp function) {
  bool hasChanged = false;
  // Inner ops come first, so that what leaves an inner loop can leave the outer one too.
  SmallVector<Operation *> ops;
  function.walk([&](Operation *op) {
    if (isa<IfOp, LoopOp>(op))
      ops.push_back(op);
  });
  for (Operation *op : ops)
    if (auto loop = dyn_cast<LoopOp>(op))
      hasChanged |= skipEmptyLoop(loop) || hoistInvariants(loop);
    else
      hasChanged |= inlineDecidedBranch(cast<IfOp>(op));
  // Later ops come first, so that what they no longer use is dropped from earlier ones.
  function.walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([&](Operation *op) {
    if (auto loop = dyn_cast<LoopOp>(op))
      hasChanged |= pruneResults(loop);
    else if (auto ifOp = dyn_cast<IfOp>(op))
      hasChanged |= pruneResults(ifOp);
  });
  return hasChanged;
}

} // namespace tenon::simplify
