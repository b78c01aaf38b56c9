// Turns conditional loops into counted ones, and refuses states.
#include "compiler/autodiff/Preparation.h"

#include "compiler/autodiff/Sweep.h"
#include "compiler/dialect/ShapeRules.h"
#include "compiler/dialect/Sizes.h"

#include "mlir/IR/Builders.h"

namespace tenon::autodiff {

static void idleToTheEnd(LoopOp loop) {
  mlir::Block *body = loop.getBody();
  auto builder = mlir::OpBuilder::atBlockBegin(body);
  Operation *yield = body->getTerminator();
  auto branch =
      IfOp::create(builder, loop.getLoc(), yield->getOperandTypes(), body->getArgument(0));
  mlir::Block *working = builder.createBlock(&branch.getThenRegion());
  working->getOperations().splice(working->end(), body->getOperations(),
                                  std::next(branch->getIterator()), body->end());
  builder.createBlock(&branch.getElseRegion());
  GraphBuilder graph(builder, loop.getLoc());
  SmallVector<Value> idle(body->getArguments());
  for (Value item : yield->getOperands().drop_front(idle.size()))
    idle.push_back(graph.splat(elementTypeOf(item), shapeOf(item), 0));
  YieldOp::create(builder, loop.getLoc(), idle);
  builder.setInsertionPointToEnd(body);
  YieldOp::create(builder, loop.getLoc(), branch.getResults());
  loop.setConditional(false);
}

/// Such a loop stacks nothing. Its copy carries one more value, which counts the iterations.
static void countFirst(LoopOp loop) {
  mlir::OpBuilder builder(loop);
  GraphBuilder graph(builder, loop.getLoc());
  SmallVector<Value> initial(loop.getInitial());
  initial.push_back(graph.dim(0));
  auto copy = cast<LoopOp>(cloneWithNewSizes(builder, loop));
  auto counting = LoopOp::create(builder, loop.getLoc(), ValueRange(initial).getTypes(),
                                 loop.getCounter(), Shape(), initial, /*conditional=*/true);
  counting.getRegion().takeBody(copy.getRegion());
  copy.erase();
  counting.getBody()->addArgument(initial.back().getType(), loop.getLoc());
  Operation *yield = counting.getBody()->getTerminator();
  builder.setInsertionPoint(yield);
  yield->insertOperands(yield->getNumOperands(), graph.dim(counting.getIteration() + 1));

  builder.setInsertionPoint(loop);
  Expr trips = graph.size(counting.getResults().back(), std::nullopt, "trips");
  loop.setCountAttr(ExprsAttr::get(loop.getContext(), trips));
  loop.setConditional(false);
}

llvm::Error refuseStates(FuncOp function) {
  for (unsigned position : llvm::seq(function.getNumResults()))
    if (mlir::BlockArgument state = getStateOf(function, position))
      return makeError("a model with state has no gradient; leave \"{0}\" out of --state",
                       getArgumentName(function, state.getArgNumber()));
  return llvm::Error::success();
}

void countLoops(FuncOp function, ValueRange targets) {
  llvm::SetVector<Value> varied = findVaried(targets);
  SmallVector<LoopOp> loops;
  // Outer loops come first, so that their copies have the inner ones as they were.
  function.walk<mlir::WalkOrder::PreOrder>([&](LoopOp loop) {
    if (loop.getConditional() && llvm::any_of(loop.getResults(), [&](Value result) {
          return varied.contains(result) && !result.use_empty();
        }))
      loops.push_back(loop);
  });
  for (LoopOp loop : loops)
    loop.hasCount() ? idleToTheEnd(loop) : countFirst(loop);
}

} // namespace tenon::autodiff
