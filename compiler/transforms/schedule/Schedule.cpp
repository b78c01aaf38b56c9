// Writes the schedule of every contraction. Emitters obey it, and decide nothing of tiles
// themselves.
#include "compiler/dialect/Annotations.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/schedule/Schedules.h"

namespace tenon {

#define GEN_PASS_DEF_SCHEDULE
#include "compiler/transforms/Passes.h.inc"

namespace {

bool gainsFrom(ContractOp op, CpuAttr cpu, TargetAttr target) {
  using enum Instruction;
  Matrices matrices(op);
  MicroKernelAttr kernel = chooseMicroKernel(matrices, cpu, target.getCaches());
  if (!kernel)
    return false;
  // Of Arm's variants, each has the instructions of those after it.
  if (kernel.getInstruction() == SignedDots)
    return llvm::none_of(
        llvm::make_range(std::next(llvm::find(target.getCpus(), cpu)), target.getCpus().end()),
        [&](CpuAttr other) {
          return chooseMicroKernel(matrices, other, target.getCaches()) == kernel;
        });
  return llvm::is_contained({UnsignedDots, Bf16Dots, MatrixBytes}, kernel.getInstruction());
}

TargetAttr dropIdleVariants(TargetAttr target, ArrayRef<ContractOp> contractions) {
  SmallVector<mlir::Attribute> variants;
  for (CpuAttr cpu : target.getCpus())
    if (!cpu.getOptional() ||
        llvm::any_of(contractions, [&](ContractOp op) { return gainsFrom(op, cpu, target); }))
      variants.push_back(cpu);
  return TargetAttr::get(target.getContext(), target.getDevice(), target.getTriple(),
                         target.getCaches(), mlir::ArrayAttr::get(target.getContext(), variants),
                         target.getGpu());
}

LogicalResult schedule(ContractOp op, TargetAttr target) {
  Matrices matrices(op);
  SmallVector<mlir::Attribute> choices;
  for (CpuAttr cpu : target.getCpus()) {
    SmallVector<mlir::Attribute> own = target.getGpu()
                                           ? chooseWorkgroups(matrices, target.getGpu())
                                           : chooseTiles(matrices, cpu, target.getCaches());
    if (own.empty())
      return op.emitOpError() << "has operands that no micro-kernel of \"" << cpu.getName()
                              << "\" takes";
    choices.append(own);
  }
  op.setScheduleAttr(mlir::ArrayAttr::get(op.getContext(), choices));
  return success();
}

struct SchedulePass : impl::ScheduleBase<SchedulePass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    TargetAttr target = requireTarget(module);
    if (!target)
      return signalPassFailure();
    SmallVector<ContractOp> contractions;
    for (FuncOp kernel : module.getOps<FuncOp>())
      if (kernel.isPrivate())
        llvm::append_range(contractions, kernel.getOps<ContractOp>());
    target = dropIdleVariants(target, contractions);
    module->setAttr(targetAttribute, target);
    for (ContractOp op : contractions)
      if (failed(schedule(op, target)))
        return signalPassFailure();
    llvm::StringMap<ContractOp> streams;
    for (ContractOp op : contractions)
      if (op.getStream())
        streams[op->getParentOfType<FuncOp>().getName()] = op;
    for (FuncOp function : module.getOps<FuncOp>())
      function.walk([&](LaunchOp launch) {
        if (ContractOp op = streams.lookup(launch.getKernel()))
          equipStream(launch, op);
      });
  }
};

} // namespace
} // namespace tenon
