// Runs each step of code generation on a whole module.
#include "compiler/codegen/Passes.h"

#include "compiler/codegen/Kernels.h"
#include "compiler/codegen/gpu/ShaderOps.h"
#include "compiler/codegen/gpu/Shaders.h"
#include "compiler/codegen/llvm/Backend.h"
#include "compiler/codegen/model/Model.h"
#include "compiler/codegen/program/Printing.h"
#include "compiler/dialect/Extern.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace tenon {

#define GEN_PASS_DEF_CONVERTTOLLVM
#define GEN_PASS_DEF_EMITLOOPS
#define GEN_PASS_DEF_PLANSHADERS
#define GEN_PASS_DEF_PRINTPROGRAMS
#define GEN_PASS_DEF_PRINTSOURCES
#include "compiler/codegen/Passes.h.inc"

namespace {

struct PlanShadersPass : impl::PlanShadersBase<PlanShadersPass> {
  void runOnOperation() override {
    if (isOnGpu(getOperation()))
      gpu::planShaders(getOperation());
  }
};

struct PrintProgramsPass : impl::PrintProgramsBase<PrintProgramsPass> {
  void runOnOperation() override {
    for (FuncOp kernel : getOperation().getOps<FuncOp>())
      if (kernel.isPrivate())
        printProgram(kernel, llvm::outs());
  }
};

struct PrintSourcesPass : impl::PrintSourcesBase<PrintSourcesPass> {
  void runOnOperation() override {
    gpu::Sources sources = gpu::printSources(getOperation());
    llvm::outs() << sources.prelude << llvm::join(sources.kernels, "\n");
  }
};

struct EmitLoopsPass : impl::EmitLoopsBase<EmitLoopsPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (getStage(module) < Stage::Plan || isOnGpu(module)) {
      mlir::emitError(module.getLoc(), "loops are emitted for a CPU, after the stage plan");
      return signalPassFailure();
    }
    Model model(module, "model", /*hasWeightsFile=*/false);
    mlir::OwningOpRef<ModuleOp> loops = ModuleOp::create(module.getLoc());
    for (auto [number, kernel] : llvm::enumerate(model.kernels))
      for (auto [variant, target] : llvm::enumerate(model.targets))
        if (!findExtern(kernel))
          emitKernel(*loops, model.getKernelSymbol(number, variant), kernel, model.symbols, target);
    module.getRegion().takeBody(loops->getRegion());
    module->setDiscardableAttrs(ArrayRef<mlir::NamedAttribute>());
  }
};

struct ConvertToLlvmPass : impl::ConvertToLlvmBase<ConvertToLlvmPass> {
  void runOnOperation() override {
    if (failed(convertKernels(getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace tenon
