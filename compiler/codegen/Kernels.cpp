// Picks a kernel's emitter, and estimates its time.
#include "compiler/codegen/Kernels.h"

#include "compiler/codegen/cpu/Emitters.h"
#include "compiler/codegen/program/Lowering.h"
#include "compiler/dialect/Reducing.h"
#include "compiler/dialect/ScheduleOps.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace tenon {

namespace LLVM = mlir::LLVM;

void emitKernel(ModuleOp module, StringRef name, FuncOp kernel, ArrayRef<std::string> dims,
                const Target &target) {
  mlir::MLIRContext *context = module.getContext();
  auto builder =
      mlir::ImplicitLocOpBuilder::atBlockEnd(mlir::UnknownLoc::get(context), module.getBody());
  auto type = LLVM::LLVMFunctionType::get(
      LLVM::LLVMVoidType::get(context),
      {LLVM::LLVMPointerType::get(context), builder.getI32Type(), builder.getI32Type()});
  auto function = LLVM::LLVMFuncOp::create(builder, name, type);
  builder.setInsertionPointToStart(function.addEntryBlock(builder));

  LoopBuilder loops(builder, kernel, dims, target);
  if (Operation *tiled = findTiled(kernel); !tiled)
    emitLoopKernel(loops, kernel, target);
  else if (auto contraction = dyn_cast<ContractOp>(tiled))
    emitTiledKernel(loops, contraction, target);
  else
    emitWinogradKernel(loops, kernel, tiled, target);
  LLVM::ReturnOp::create(builder, ValueRange());
}

Expr estimateCycles(FuncOp kernel) {
  // Counts operations on single elements, of which a core does about this many a cycle.
  constexpr int64_t operationsPerCycle = 16, memoryCost = 4;
  Expr written;
  for (Value result : getResults(kernel))
    written += typeOf(result).getElementCount();
  for (HoleOp hole : kernel.getOps<HoleOp>())
    written = written - hole.getType().getElementCount();
  Expr operations = written * memoryCost * 2;
  for (Operation &op : kernel.front().without_terminator()) {
    Expr count = typeOf(op.getResult(0)).getElementCount();
    if (auto map = dyn_cast<MapOp>(op))
      operations += count * getInfo(map.getFunction()).cost;
    else if (auto scatter = dyn_cast<ScatterOp>(op))
      operations += scatter.getUpdates().getType().getElementCount() * 16;
    else if (isa<Normalization>(&op) || isa<GatherOp>(op) || isWinogradTransform(&op))
      operations += count * (isa<SoftmaxOp>(op) ? 24 : 8);
    else if (isa<Reducing>(&op))
      operations += count * product(getReductionExtents(&op)) * (isa<Tiled>(&op) ? 1 : memoryCost);
  }
  return floorDiv(operations, operationsPerCycle);
}

} // namespace tenon
