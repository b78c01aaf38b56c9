// All variants share one copy of the weights, so layout serves the best of their instructions, and
// the others make do.
#include "compiler/driver/Variants.h"

#include "compiler/dialect/NarrowProducts.h"

namespace tenon {

static llvm::Expected<std::vector<Target>> getVariants(const PipelineOptions &options,
                                                       bool hasBytes, bool hasBf16) {
  llvm::Expected<std::vector<Target>> targets = getTargets(options.triple, options.cpus);
  if (!targets)
    return targets;
  if (options.cpus.empty() || llvm::is_contained(options.cpus, "portable"))
    addDotTargets(*targets, hasBytes, hasBf16);
  for (Target &target : *targets) {
    if (options.vectorBytes)
      target.vectorBytes = options.vectorBytes;
    if (options.emulatesDots) {
      target.emulatesDots = target.hasBf16Dots = true;
      (target.triple.isX86() ? target.hasUnsignedDots : target.hasSignedDots) = true;
    }
  }
  return targets;
}

NarrowContractionsOptions chooseNarrowing(const PipelineOptions &options) {
  NarrowContractionsOptions narrowing{.integers = options.optimize, .bf16 = options.usesBf16};
  // A bad CPU is reported when the variants are chosen.
  std::optional<std::vector<Target>> targets =
      llvm::expectedToOptional(getVariants(options, true, options.usesBf16));
  for (const Target &target : targets.value_or(std::vector<Target>())) {
    narrowing.unsignedDots |= target.hasUnsignedDots;
    narrowing.signedDots |= target.hasSignedDots;
    narrowing.pairs |= target.hasPairs;
    narrowing.shortSums |= target.hasBytePairs && !target.hasUnsignedDots;
    narrowing.bf16Dots |= target.hasBf16Dots;
  }
  return narrowing;
}

llvm::Expected<std::vector<Target>> chooseVariants(ModuleOp module,
                                                   const PipelineOptions &options) {
  bool hasBytes = false, hasBf16 = false;
  module.walk([&](Operation *op) {
    if (getLaneDepth(op) > 1)
      (isFloat(elementTypeOf(op->getResult(0))) ? hasBf16 : hasBytes) = true;
  });
  return getVariants(options, hasBytes, hasBf16);
}

} // namespace tenon
