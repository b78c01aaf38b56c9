// The simplify pass: the order of its stages, and the driver that applies rules.
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/simplify/Rules.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

#include <set>

namespace tenon {

#define GEN_PASS_DEF_SIMPLIFY
#include "compiler/transforms/Passes.h.inc"

namespace simplify {
namespace {

class RulePattern : public mlir::RewritePattern {
public:
  RulePattern(mlir::MLIRContext *context, ArrayRef<Rules::Rule> rules)
      : RewritePattern(MatchAnyOpTypeTag(), 1, context), rules(rules) {}

  LogicalResult matchAndRewrite(Operation *op, mlir::PatternRewriter &rewriter) const override {
    if (op->getNumResults() != 1 || !isa<TensorType>(op->getResult(0).getType()))
      return failure();
    GraphBuilder builder(rewriter, op->getLoc());
    for (const Rules::Rule &rule : rules) {
      Value replacement = rule(op, builder);
      // A rewrite can expose a run-time check that must fail. The op then stays, to report it.
      if (builder.hasFailed())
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

void mergeEqualOps(FuncOp function) {
  eraseDeadOps(function);
  mlir::IRRewriter rewriter(function.getContext());
  mlir::DominanceInfo dominance;
  mlir::eliminateCommonSubExpressions(rewriter, dominance, function);
}

/// Requirements are checked in order, so a condition that an earlier one has cannot be the first to
/// fail.
void dropRepeatedConditions(FuncOp function) {
  std::set<Expr, ExprOrder> checked;
  for (RequireOp require : llvm::make_early_inc_range(function.getOps<RequireOp>())) {
    Shape open;
    for (const Expr &condition : require.getConditions())
      if (checked.insert(condition).second && !provablyNonNegative(condition))
        open.push_back(condition);
    if (open.empty())
      require.erase();
    else
      require.setConditionsAttr(ExprsAttr::get(function.getContext(), open));
  }
}

void simplifyFunction(FuncOp function) {
  eraseDeadOps(function);
  foldShapeArithmetic(function);
  mergeEqualOps(function);

  Rules rules;
  addEmptyTensorRules(rules);
  addBroadcastRules(rules);
  addConstantFolding(rules);
  addAlgebraRules(rules);
  addJoinRules(rules);
  addGatherRules(rules);
  rules.apply(function);

  Rules recovery;
  addRecoveryRules(recovery);
  recovery.apply(function);

  addScalingRules(rules);
  addEpilogueRules(rules);
  rules.apply(function);
  dropRepeatedConditions(function);
}

} // namespace

void Rules::apply(FuncOp function) const {
  mlir::RewritePatternSet patterns(function.getContext());
  patterns.add<RulePattern>(function.getContext(), rules);
  auto config = mlir::GreedyRewriteConfig().setUseTopDownTraversal().setRegionSimplificationLevel(
      mlir::GreedySimplifyRegionLevel::Disabled);
  // The graph is valid after every rewrite, so stopping short of a fixed point is no error. The
  // limit is far above need; it keeps two rules that undo each other from hanging the compiler.
  config.setMaxNumRewrites(1000 + 64 * std::ssize(function.front().getOperations()));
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
