// The simplify pass: the order of its stages, and the driver that applies rules.
#include "compiler/dialect/Sizes.h"
#include "compiler/transforms/EqualOps.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/simplify/Rules.h"

#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

#include <set>

namespace tenon {

#define GEN_PASS_DEF_SIMPLIFY
#include "compiler/transforms/Passes.h.inc"

namespace simplify {
namespace {

constexpr int maxRounds = 8;

class RulePattern : public mlir::RewritePattern {
public:
  RulePattern(mlir::MLIRContext *context, ArrayRef<Rules::Rule> rules)
      : RewritePattern(MatchAnyOpTypeTag(), 1, context), rules(rules) {}

  LogicalResult matchAndRewrite(Operation *op, mlir::PatternRewriter &rewriter) const override {
    if (op->getNumResults() != 1 || op->getNumRegions() > 0 ||
        !isa<TensorType>(op->getResult(0).getType()))
      return failure();
    GraphBuilder graph(rewriter, op->getLoc());
    for (const Rules::Rule &rule : rules) {
      Value replacement = rule(op, graph);
      // A rewrite can expose a run-time check that must fail. The op then stays, to report it.
      if (graph.hasFailed())
        return failure();
      if (replacement) {
        rewriter.replaceOp(op, replacement);
        return success();
      }
    }
    return failure();
  }

private:
  ArrayRef<Rules::Rule> rules;
};

/// Requirements are checked in order, and a block's before those of its regions, so a condition
/// that an earlier one has cannot be the first to fail. Those that wait for a size come later.
void dropRepeatedConditions(mlir::Block &block, std::set<Expr, ExprOrder> &checked) {
  Shape added;
  auto requirements = groupRequirements(block);
  auto dropAfter = [&](Operation *size) {
    for (RequireOp require : requirements.lookup(size)) {
      Shape open;
      for (const Expr &condition : require.getConditions())
        if (!provablyNonNegative(condition) && checked.insert(condition).second)
          open.push_back(condition);
      llvm::append_range(added, open);
      if (open.empty())
        require.erase();
      else
        require.setConditionsAttr(ExprsAttr::get(require.getContext(), open));
    }
  };
  dropAfter(nullptr);
  for (Operation &op : block) {
    if (isa<SizeOp>(op))
      dropAfter(&op);
    for (mlir::Region &region : op.getRegions())
      dropRepeatedConditions(region.front(), checked);
  }
  for (const Expr &condition : added)
    checked.erase(condition);
}

void simplifyFunction(FuncOp function) {
  eraseDeadOps(function.front());

  Rules rules;
  addEmptyTensorRules(rules);
  addBroadcastRules(rules);
  addConstantFolding(rules);
  addAlgebraRules(rules);
  addJoinRules(rules);
  addGatherRules(rules);
  // Deciding a branch reveals constants, which can decide the next.
  for (int round = 0; round < maxRounds; ++round) {
    foldShapeArithmetic(function);
    narrowCrowdedConcats(function);
    mergeEqualOps(function);
    rules.apply(function);
    if (!simplifyControlFlow(function))
      break;
  }

  Rules recovery;
  addRecoveryRules(recovery);
  recovery.apply(function);

  Sensitivity sensitivity;
  addScalingRules(rules, sensitivity);
  addEpilogueRules(rules);
  rules.apply(function, &sensitivity);
  if (simplifyControlFlow(function))
    mergeEqualOps(function);
  std::set<Expr, ExprOrder> checked;
  dropRepeatedConditions(function.front(), checked);
}

} // namespace

void Rules::apply(FuncOp function, mlir::RewriterBase::Listener *listener) const {
  mlir::RewritePatternSet patterns(function.getContext());
  patterns.add<RulePattern>(function.getContext(), rules);
  auto config = mlir::GreedyRewriteConfig().setUseTopDownTraversal().setRegionSimplificationLevel(
      mlir::GreedySimplifyRegionLevel::Disabled);
  // The graph is valid after every rewrite, so stopping short of a fixed point is no error. The
  // limit is far above need; it keeps two rules that undo each other from hanging the compiler.
  config.setListener(listener).setMaxNumRewrites(1000 + 64 * std::ssize(listOps(function)));
  (void)mlir::applyPatternsGreedily(function, std::move(patterns), config);
  mergeEqualOps(function);
}

} // namespace simplify

namespace {

struct SimplifyPass : impl::SimplifyBase<SimplifyPass> {
  void runOnOperation() override {
    for (FuncOp function : getOperation().getOps<FuncOp>())
      if (!function.isExternal())
        simplify::simplifyFunction(function);
    releaseUnusedWeights(getOperation());
  }
};

} // namespace
} // namespace tenon
