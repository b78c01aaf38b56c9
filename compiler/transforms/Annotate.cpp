// The passes that only annotate a module: with its target, its stage and its interface.
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/dialect/Sizes.h"
#include "compiler/target/Description.h"
#include "compiler/transforms/Passes.h"

namespace tenon {

#define GEN_PASS_DEF_ATTACHTARGET
#define GEN_PASS_DEF_DECLAREINTERFACE
#define GEN_PASS_DEF_MARKSTAGE
#include "compiler/transforms/Passes.h.inc"

namespace {

struct AttachTargetPass : impl::AttachTargetBase<AttachTargetPass> {
  using Base::Base;

  void runOnOperation() override {
    std::optional<Device> kind = symbolizeDevice(device);
    llvm::Expected<TargetAttr> target =
        kind ? describeTarget(&getContext(), {.triple = triple,
                                              .cpus = {cpus.begin(), cpus.end()},
                                              .device = *kind,
                                              .bandBytes = bandBytes})
             : llvm::createStringError("the device is cpu, opencl or webgpu");
    if (target)
      return getOperation()->setAttr(targetAttribute, *target);
    mlir::emitError(getOperation().getLoc(), llvm::toString(target.takeError()));
    signalPassFailure();
  }
};

struct MarkStagePass : impl::MarkStageBase<MarkStagePass> {
  using Base::Base;

  void runOnOperation() override {
    getOperation()->removeAttr(stageAttribute);
    if (std::optional<Stage> done = symbolizeStage(stage))
      getOperation()->setAttr(stageAttribute, StageAttr::get(&getContext(), *done));
  }
};

/// Whether each result comes from the arguments element by element, so that a caller may expect to
/// compute it in place.
bool isElementwise(FuncOp function) {
  return llvm::all_of(function.front().without_terminator(), [](Operation &op) {
    // Such a slice only restates extents; the runtime sees to it that they are equal.
    if (auto slice = dyn_cast<SliceOp>(op))
      if (llvm::all_of(slice.getStarts(), [](const Expr &start) { return start == 0; }) &&
          llvm::all_of(slice.getSteps(), [](int64_t step) { return step == 1; }) &&
          !provablyDifferent(typeOf(slice).getElementCount(),
                             typeOf(slice.getInput()).getElementCount()))
        return true;
    return isa<MapOp, BroadcastOp, ReshapeOp, ConstantOp, DimsOp, IotaOp, RequireOp>(op);
  });
}

/// Complex ports become pairs. Those with sizes, and the next values of states, become buffers of
/// the largest shapes that they may have to hold.
void declarePorts(FuncOp function) {
  Sizes sizes(function);
  for (unsigned slot : llvm::seq(function.getNumArguments() + function.getNumResults())) {
    TensorType type = getSlotType(function, slot);
    bool isState = bool(getSlotAttribute<mlir::IntegerAttr>(function, slot, stateAttribute));
    ExprsAttr largest;
    SmallVector<int64_t> unbounded;
    if (slot >= function.getNumArguments() && sizes.occurIn(type.getShape())) {
      Shape shape = sizes.getLargestShape(type.getShape());
      for (auto [axis, extent] : llvm::enumerate(shape))
        if (sizes.occurIn(extent)) {
          extent = 0;
          unbounded.push_back(int64_t(axis));
        }
      largest = ExprsAttr::get(type.getContext(), shape);
    }
    auto axes = unbounded.empty() || isState
                    ? nullptr
                    : mlir::DenseI64ArrayAttr::get(type.getContext(), unbounded);
    if (largest || isComplex(type.getElementType()) || isState)
      setSlotAttribute(function, slot, portAttribute,
                       PortAttr::get(type.getContext(), type, largest, axes));
  }
}

struct DeclareInterfacePass : impl::DeclareInterfaceBase<DeclareInterfacePass> {
  void runOnOperation() override {
    for (FuncOp function : getOperation().getOps<FuncOp>()) {
      declarePorts(function);
      if (getRole(function) == Role::Model && isElementwise(function))
        function->setAttr(elementwiseAttribute, mlir::UnitAttr::get(&getContext()));
    }
  }
};

} // namespace
} // namespace tenon
