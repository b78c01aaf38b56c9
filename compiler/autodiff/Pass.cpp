// `differentiate` as a pass.
#include "compiler/autodiff/Passes.h"

namespace tenon {

#define GEN_PASS_DEF_DIFFERENTIATE
#include "compiler/autodiff/Passes.h.inc"

namespace {

struct DifferentiatePass : impl::DifferentiateBase<DifferentiatePass> {
  using Base::Base;

  void runOnOperation() override {
    GradientOptions options{.targets = {targets.begin(), targets.end()},
                            .loss = loss,
                            .usesTorchScale = usesTorchScale,
                            .optimize = optimize};
    if (allowance >= 0)
      options.allowance = allowance;
    if (llvm::Error error = differentiate(getOperation(), options).takeError()) {
      mlir::emitError(getOperation().getLoc(), llvm::toString(std::move(error)));
      signalPassFailure();
    }
  }
};

} // namespace
} // namespace tenon
