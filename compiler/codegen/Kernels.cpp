// Picks a kernel's emitter, and estimates its time.
#include "compiler/codegen/Kernels.h"

#include "compiler/codegen/cpu/AlgorithmKernels.h"
#include "compiler/codegen/cpu/Emitters.h"
#include "compiler/codegen/program/Lowering.h"
#include "compiler/dialect/NarrowGroups.h"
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
  Operation *first = &kernel.front().front();
  if (auto sort = dyn_cast<SortOp>(first))
    emitSortKernel(loops, sort, target);
  else if (auto scan = dyn_cast<ScanOp>(first))
    emitScanKernel(loops, scan, target);
  else if (auto suppression = dyn_cast<SuppressOp>(first))
    emitSuppressionKernel(loops, suppression, target);
  else if (Operation *tiled = findTiled(kernel); !tiled)
    emitLoopKernel(loops, kernel, target);
  else if (isa<ContractOp>(tiled) && cast<ContractOp>(tiled).getStream())
    emitStreamKernel(loops, cast<ContractOp>(tiled), target);
  else if (isa<ContractOp>(tiled) && hasNarrowGroups(tiled))
    emitSlidingKernel(loops, cast<ContractOp>(tiled), target);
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
    else if (isa<Algorithm>(&op))
      operations += elementCountOf(op.getOperand(isa<SuppressOp>(op) ? 1 : 0)) * 8 +
                    (isa<ScanOp>(op) ? 0 : count * 512);
    else if (isa<Normalization>(&op) || isa<GatherOp>(op) || isWinogradTransform(&op))
      operations += count * (isa<SoftmaxOp>(op) ? 24 : 8);
    else if (isa<Reducing>(&op))
      operations += count * product(getReductionExtents(&op)) * (isa<Tiled>(&op) ? 1 : memoryCost);
  }
  return floorDiv(operations, operationsPerCycle);
}

/// A share has whole vectors of channels: of a tile of positions, or of a chunk of a filter's
/// gradient.
static std::optional<Expr> countSlidingShares(ContractOp op) {
  auto tiles = dyn_cast<TilesAttr>(op.getScheduleAttr()[0]);
  if (!tiles)
    return std::nullopt;
  ShapeRef shape = shapeOf(op);
  Expr vectors = ceilDiv(shape.back(), tiles.getKernel().getLanes());
  if (isChunkedFilterGradient(op))
    return product(shape.take_front(op.getBatchRank())) * vectors;
  return product(shape.drop_back(2)) * ceilDiv(shape[shape.size() - 2], tiles.getRows()) * vectors;
}

Expr countShares(FuncOp kernel) {
  // The results of a few vectors, and those of a register tile.
  constexpr int64_t vectorRun = 32, tileResults = 6 * vectorRun;
  if (kernel.getNumResults() == 0 || !kernel.getOps<ExternOp>().empty())
    return 1;
  for (Operation &op : kernel.front().without_terminator()) {
    ShapeRef shape = shapeOf(op.getResult(0));
    if (auto scatter = dyn_cast<ScatterOp>(op)) {
      Expr shared = 1;
      for (auto [axis, extent] : llvm::enumerate(shapeOf(scatter.getUpdates())))
        if (llvm::is_contained(scatter.getAxes(), int64_t(axis)) &&
            int64_t(axis) + 1 < rankOf(scatter.getUpdates()))
          shared *= extent;
      return shared;
    }
    if (auto contraction = dyn_cast<ContractOp>(op);
        contraction && contraction.getScheduleAttr() && hasNarrowGroups(contraction))
      if (std::optional<Expr> shares = countSlidingShares(contraction))
        return *shares;
    if (isa<ContractOp>(op))
      return max(ceilDiv(product(shape), tileResults), ceilDiv(shape.back(), 4 * vectorRun));
    if (isWinogradTransform(&op)) {
      Value planes = isa<WinogradInputOp>(op) ? op.getResult(0) : op.getOperand(0);
      return product(shapeOf(planes).drop_front().drop_back());
    }
    if (isa<Algorithm>(op))
      return product(shape.drop_back());
    if (isa<ReduceOp, Normalization>(op)) {
      SmallVector<int64_t> axes = getReducedAxes(&op);
      Expr lines = 1;
      for (auto [axis, extent] : llvm::enumerate(shape))
        if (!llvm::is_contained(axes, int64_t(axis)))
          lines *= axis + 1 == shape.size() ? ceilDiv(extent, vectorRun) : extent;
      return lines;
    }
  }
  return ceilDiv(elementCountOf(getResults(kernel).back()), vectorRun);
}

} // namespace tenon
