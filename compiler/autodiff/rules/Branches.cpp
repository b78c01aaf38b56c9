// The gradient of an if: the same branch is run again where its adjoints are derived.
#include "compiler/autodiff/Replay.h"
#include "compiler/autodiff/rules/Rules.h"

namespace tenon::autodiff {
namespace {

void differentiateIf(Operation *op, Sweep &sweep) {
  GraphBuilder &graph = sweep.graph;
  mlir::OpBuilder &builder = graph.getOpBuilder();
  auto adjoints = llvm::map_to_vector(op->getResults(), [&](Value x) { return sweep.take(x); });
  auto draft = IfOp::create(builder, op->getLoc(), mlir::TypeRange(), op->getOperand(0));

  SmallVector<Sweep, 2> branches;
  llvm::SetVector<Value> captured;
  for (auto [primal, derived] : llvm::zip(op->getRegions(), draft->getRegions())) {
    builder.createBlock(&derived);
    Sweep &branch = branches.emplace_back(sweep.nest());
    for (auto [value, adjoint] : llvm::zip(getYielded(primal.front()), adjoints))
      branch.add(value, adjoint);
    branch.run(primal.front());
    captured.insert_range(branch.getPending());
  }
  for (auto [primal, derived, branch] :
       llvm::zip(op->getRegions(), draft->getRegions(), branches)) {
    builder.setInsertionPointToEnd(&derived.front());
    SmallVector<Value> results;
    for (Value value : captured)
      results.push_back(branch.takeOrZeros(value));
    YieldOp::create(builder, op->getLoc(), results);
    mlir::IRMapping known;
    builder.setInsertionPointToStart(&derived.front());
    replayInto(derived.front(), primal.front(), known, builder);
  }

  builder.setInsertionPointAfter(draft);
  auto result = IfOp::create(builder, op->getLoc(), ValueRange(captured.getArrayRef()).getTypes(),
                             op->getOperand(0));
  result.getThenRegion().takeBody(draft.getThenRegion());
  result.getElseRegion().takeBody(draft.getElseRegion());
  draft.erase();
  for (auto [value, adjoint] : llvm::zip(captured, result.getResults()))
    sweep.add(value, adjoint);
}

constexpr Rule rules[] = {{IfOp::getOperationName(), differentiateIf}};

} // namespace

const ArrayRef<Rule> branchRules = rules;

} // namespace tenon::autodiff
