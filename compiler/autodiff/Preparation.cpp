// Turns conditional loops into counted ones around an if, and refuses what is left.
#include "compiler/autodiff/Preparation.h"

#include "compiler/dialect/ShapeRules.h"
#include "compiler/dialect/Sizes.h"

#include "mlir/IR/Builders.h"

namespace tenon::autodiff {

static void idleToTheEnd(LoopOp loop) {
  mlir::Block *body = loop.getBody();
  auto builder = mlir::OpBuilder::atBlockBegin(body);
  auto branch =
      IfOp::create(builder, loop.getLoc(), body->getArgumentTypes(), body->getArgument(0));
  mlir::Block *working = builder.createBlock(&branch.getThenRegion());
  working->getOperations().splice(working->end(), body->getOperations(),
                                  std::next(branch->getIterator()), body->end());
  builder.createBlock(&branch.getElseRegion());
  YieldOp::create(builder, loop.getLoc(), body->getArguments());
  builder.setInsertionPointToEnd(body);
  YieldOp::create(builder, loop.getLoc(), branch.getResults());
  loop.setConditional(false);
}

llvm::Error prepareForGradient(FuncOp function) {
  for (unsigned position : llvm::seq(function.getNumResults()))
    if (mlir::BlockArgument state = getStateOf(function, position))
      return makeError("a model with state has no gradient; leave \"{0}\" out of --state",
                       getArgumentName(function, state.getArgNumber()));
  Operation *obstacle = nullptr;
  function.walk([&](Operation *op) {
    auto loop = dyn_cast<LoopOp>(op);
    bool isConditional = loop && loop.getConditional();
    if (isConditional && loop.hasCount() && loop.getNumResults() == loop.getInitial().size())
      idleToTheEnd(loop);
    else if (!obstacle && (isConditional || isa<SizeOp>(op)))
      obstacle = op;
  });
  if (!obstacle)
    return llvm::Error::success();
  StringRef cause = isa<SizeOp>(obstacle) ? "a size that depends on data"
                                          : "a loop whose number of iterations depends on data";
  return llvm::createStringError(
      blameNode(obstacle->getLoc(), "cannot derive the gradient of a model with " + cause +
                                        "; end the model before it with --output-tensor"));
}

} // namespace tenon::autodiff
