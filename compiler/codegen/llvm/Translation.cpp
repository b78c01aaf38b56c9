// Converts kernels to the LLVM dialect and translates them to LLVM IR.
#include "compiler/codegen/llvm/Backend.h"
#include "compiler/codegen/llvm/MachineCode.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/FunctionCallUtils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"

#include <thread>

using namespace mlir;

namespace tenon {
namespace {

/// Calls the C library for an f64 function that LLVM has no intrinsic for. The upstream patterns
/// either take over every math op, or write expm1 and log1p in terms of exp and log.
struct LibraryCall : ConversionPattern {
  LibraryCall(StringRef opName, MLIRContext *context)
      : ConversionPattern(opName, /*benefit=*/2, context) {}

  LogicalResult matchAndRewrite(Operation *op, ArrayRef<Value> operands,
                                ConversionPatternRewriter &rewriter) const override {
    Type type = op->getResult(0).getType();
    if (!type.isF64())
      return failure();
    FailureOr<LLVM::LLVMFuncOp> callee = LLVM::lookupOrCreateFn(
        rewriter, op->getParentOfType<ModuleOp>(), op->getName().stripDialect(), type, type);
    if (failed(callee))
      return failure();
    rewriter.replaceOpWithNewOp<LLVM::CallOp>(op, *callee, operands);
    return success();
  }
};

/// Indices are i64, which takes two registers on a 32-bit target. LLVM narrows addresses, but not
/// the counters of loops.
void narrowCounters(ModuleOp kernels) {
  kernels.walk([](scf::ForOp loop) {
    Value counter = loop.getInductionVar();
    auto operands = loop->getOpOperands().take_front(loop.getNumControlOperands());
    // With a bit to spare, so that the last step does not overflow either.
    if (!counter.getType().isInteger(64) || !llvm::all_of(operands, [](OpOperand &operand) {
          return llvm::isInt<31>(getConstantIntValue(operand.get()).value_or(INT64_MAX));
        }))
      return;
    ImplicitLocOpBuilder builder(loop.getLoc(), loop);
    for (OpOperand &operand : operands)
      operand.set(arith::TruncIOp::create(builder, builder.getI32Type(), operand.get()));
    counter.setType(builder.getI32Type());
    builder.setInsertionPointToStart(loop.getBody());
    auto wide = arith::ExtSIOp::create(builder, builder.getI64Type(), counter);
    counter.replaceAllUsesExcept(wide, wide);
  });
}

/// A step of its own, because the patterns for scf.while need a driver that can roll back, and the
/// conversion of everything else is quicker without one.
LogicalResult convertToBranches(ModuleOp kernels) {
  RewritePatternSet patterns(kernels.getContext());
  populateSCFToControlFlowConversionPatterns(patterns);
  ConversionTarget target(*kernels.getContext());
  target.addIllegalDialect<scf::SCFDialect>();
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  return applyPartialConversion(kernels, target, std::move(patterns));
}

LogicalResult convertToLlvmDialect(ModuleOp kernels) {
  MLIRContext *context = kernels.getContext();
  LLVMTypeConverter converter(context);
  RewritePatternSet patterns(context);

  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  vector::populateVectorBroadcastLoweringPatterns(patterns);
  vector::populateVectorInsertExtractStridedSliceTransforms(patterns);
  vector::populateVectorStepLoweringPatterns(patterns);
  for (StringRef name :
       {"math.expm1", "math.log1p", "math.asinh", "math.acosh", "math.atanh", "math.erf"})
    patterns.add<LibraryCall>(name, context);

  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  ub::populateUBToLLVMConversionPatterns(converter, patterns);
  populateMathToLLVMConversionPatterns(converter, patterns);
  populateVectorToLLVMConversionPatterns(converter, patterns, /*reassociateFPReductions=*/true);

  LLVMConversionTarget target(*context);
  target.addLegalOp<ModuleOp>();
  ConversionConfig config;
  config.allowPatternRollback = false;
  if (failed(applyFullConversion(kernels, target, std::move(patterns), config)))
    return failure();

  SmallVector<UnrealizedConversionCastOp> casts;
  kernels.walk([&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
  reconcileUnrealizedCasts(casts);
  return success();
}

} // namespace

LogicalResult convertKernels(ModuleOp kernels) {
  return failure(failed(convertToBranches(kernels)) || failed(convertToLlvmDialect(kernels)));
}

void registerBackend(DialectRegistry &registry) {
  registry.insert<arith::ArithDialect, cf::ControlFlowDialect, LLVM::LLVMDialect, math::MathDialect,
                  scf::SCFDialect, ub::UBDialect, vector::VectorDialect>();
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
}

llvm::Expected<std::unique_ptr<llvm::Module>>
translateKernels(ModuleOp kernels, const llvm::Triple &triple, llvm::LLVMContext &context) {
  auto machine = createTargetMachine(triple);
  if (!machine)
    return machine.takeError();
  Builder builder(kernels);
  kernels->setAttr(LLVM::LLVMDialect::getTargetTripleAttrName(),
                   builder.getStringAttr(triple.str()));
  kernels->setAttr(LLVM::LLVMDialect::getDataLayoutAttrName(),
                   builder.getStringAttr((*machine)->createDataLayout().getStringRepresentation()));

  // Handlers belong to the MLIR context, so this one also hears the other threads' diagnostics.
  std::string problems;
  ScopedDiagnosticHandler handler(kernels.getContext(), [&, owner = std::this_thread::get_id()](
                                                            Diagnostic &diagnostic) {
    if (std::this_thread::get_id() != owner)
      return failure();
    llvm::raw_string_ostream(problems) << "\n" << diagnostic.getLocation() << ": " << diagnostic;
    return success();
  });

  if (triple.isArch32Bit())
    narrowCounters(kernels);
  // One function at a time, since the verifier would spread a module over other threads.
  bool valid = llvm::all_of(kernels.getOps(), [](Operation &op) { return succeeded(verify(&op)); });
  if (valid && succeeded(convertKernels(kernels)))
    if (auto module = translateModuleToLLVMIR(kernels, context, "tenon"))
      return module;
  return llvm::createStringError("internal error: a kernel cannot become LLVM IR" + problems);
}

} // namespace tenon
