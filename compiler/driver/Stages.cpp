// The passes of each stage, in order. Those that are for one kind of device leave the others alone.
#include "compiler/autodiff/Passes.h"
#include "compiler/codegen/Passes.h"
#include "compiler/driver/Pipeline.h"
#include "compiler/transforms/Passes.h"

#include "mlir/Pass/PassManager.h"

namespace tenon {

void addStage(mlir::OpPassManager &passes, Stage stage, const PipelineOptions &options) {
  const GradientOptions &gradient = options.gradient;
  auto add = [&](std::unique_ptr<mlir::Pass> pass, bool isWanted = true) {
    if (isWanted)
      passes.addPass(std::move(pass));
  };
  bool optimize = options.optimize;
  add(createMarkStage());
  switch (stage) {
  case Stage::Import:
    break;
  case Stage::Simplify:
    add(createDifferentiate({{gradient.targets.begin(), gradient.targets.end()},
                             gradient.loss,
                             gradient.usesTorchScale,
                             optimize,
                             gradient.allowance.value_or(-1)}),
        !gradient.targets.empty());
    add(createDropSurrogates());
    add(createDeclareInterface());
    add(createExpandComplex());
    add(createRecoverIntegerOps(), optimize);
    add(createSimplify(), optimize);
    add(createRecoverAttention(), optimize);
    break;
  case Stage::Layout:
    add(createPropagateTransposes(), optimize);
    add(createSimplify(), optimize);
    add(createSplitLongReductions(), optimize);
    add(createExpandAttention());
    add(createLayOutForGpu());
    add(createSplitWindows(), optimize);
    add(createNarrowContractions({.integers = optimize, .bf16 = options.target.usesBf16}));
    add(createPruneChannels(), optimize);
    add(createTightenRescaling(), optimize);
    add(createBandFilterGradients({.winograd = options.allowsWinograd}), optimize);
    add(createApplyWinograd(), optimize && options.allowsWinograd);
    add(createSplitDepth(), optimize);
    add(createLayOutForCpu());
    add(createSplitIntoPatches({options.patchAllowance.value_or(-1)}), optimize);
    add(createSplitIntoBands(), optimize);
    break;
  case Stage::Fuse:
    add(createFuse({.enabled = optimize}));
    break;
  case Stage::Schedule:
    add(createSchedule());
    add(createPlanShaders());
    break;
  case Stage::Plan:
    add(createPlanMemory());
    add(createCheckMemoryPlan());
    break;
  }
  add(createMarkStage({stringifyStage(stage).str()}));
}

} // namespace tenon
