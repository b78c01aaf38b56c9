// Looks up an op's rule among the families, and lists the ops that have none.
#include "compiler/autodiff/rules/Rules.h"

#include "compiler/dialect/ScheduleOps.h"

namespace tenon::autodiff {

static constexpr Rule withoutGradient[] = {
    // They have no operands. The sweep ends at a weight that is to get a gradient.
    noGradient<ConstantOp>, noGradient<DimsOp>, noGradient<IotaOp>,
    // They have no results.
    noGradient<RequireOp>, noGradient<SizeOp>, noGradient<YieldOp>,
    // They give positions.
    noGradient<SortOp>, noGradient<SuppressOp>,
    // They belong to later stages.
    noGradient<AppendOp>, noGradient<BufferOp>, noGradient<ContractOp>, noGradient<CopyOp>,
    noGradient<HoleOp>, noGradient<LaunchOp>, noGradient<WinogradInputOp>,
    noGradient<WinogradOutputOp>};

WindowSource::WindowSource(Value input, const Sweep &sweep) : value(input), origin(rankOf(input)) {
  if (auto pad = input.getDefiningOp<PadOp>(); pad && !sweep.wants(pad.getFill())) {
    value = pad.getInput();
    origin = Shape(pad.getLow());
  }
}

const Rule *findRule(mlir::OperationName op) {
  for (ArrayRef<Rule> family : {attentionRules, elementwiseRules, movementRules, contractionRules,
                                reductionRules, poolingRules, indexingRules, branchRules, loopRules,
                                externRules, ArrayRef(withoutGradient)})
    for (const Rule &row : family)
      if (row.op == op.getStringRef())
        return &row;
  return nullptr;
}

} // namespace tenon::autodiff
