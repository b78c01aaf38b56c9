// Builds one-function kernels and takes them through the real back end.
#include "test/unit/scalar/Kernels.h"

#include "compiler/codegen/ScalarFunctions.h"
#include "compiler/codegen/llvm/Backend.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace tenon::test {
namespace {

const llvm::ExitOnError check("cannot build a kernel: ");

MLIRContext &getContext() {
  static MLIRContext *context = [] {
    DialectRegistry registry;
    registerBackend(registry);
    auto *created = new MLIRContext(registry);
    created->loadAllAvailableDialects();
    return created;
  }();
  return *context;
}

void buildKernel(ImplicitLocOpBuilder builder, const Signature &signature, const Target &target,
                 unsigned lanes) {
  MLIRContext *context = builder.getContext();
  Type pointer = LLVM::LLVMPointerType::get(context);
  auto type = LLVM::LLVMFunctionType::get(
      LLVM::LLVMVoidType::get(context), {builder.getI64Type(), pointer, pointer, pointer, pointer});
  auto kernel = LLVM::LLVMFuncOp::create(builder, signature.getName(), type);
  builder.setInsertionPointToStart(kernel.addEntryBlock(builder));

  Value first = arith::ConstantIntOp::create(builder, 0, 64);
  Value step = arith::ConstantIntOp::create(builder, lanes, 64);
  auto loop = scf::ForOp::create(builder, first, kernel.getArgument(0), step);
  LLVM::ReturnOp::create(builder, ValueRange());
  builder.setInsertionPointToStart(loop.getBody());

  auto address = [&](unsigned argument, ElementType element) {
    return LLVM::GEPOp::create(builder, pointer, getMemoryType(context, element),
                               kernel.getArgument(argument), ValueRange(loop.getInductionVar()));
  };
  SmallVector<Value> operands;
  for (unsigned index : llvm::seq(signature.getOperandCount())) {
    ElementType element = signature.getOperandType(index);
    Value stored =
        LLVM::LoadOp::create(builder, VectorType::get(lanes, getMemoryType(context, element)),
                             address(2 + index, element), /*alignment=*/1);
    operands.push_back(emitFromMemory(builder, target, stored, element));
  }
  if (std::optional<double> constant = signature.lastOperand) {
    Type held = getRegisterType(context, signature.operandType);
    TypedAttr value = held.isFloat() ? TypedAttr(builder.getFloatAttr(held, *constant))
                                     : builder.getIntegerAttr(held, int64_t(*constant));
    operands.back() = vector::BroadcastOp::create(builder, operands.back().getType(),
                                                  arith::ConstantOp::create(builder, value));
  }

  Value result = emitFunction(builder, target, signature.function, operands, signature.operandType,
                              signature.resultType);
  Value stored = emitToMemory(builder, target, result, signature.resultType);
  LLVM::StoreOp::create(builder, stored, address(1, signature.resultType), /*alignment=*/1);
}

} // namespace

std::string Signature::getName() const {
  std::string name = (getInfo(function).name + "_" + tenon::getName(operandType)).str();
  if (getInfo(function).result == FunctionInfo::Given)
    name += "_" + tenon::getName(resultType).str();
  return lastOperand ? llvm::formatv("{0}_{1}", name, *lastOperand).str() : name;
}

std::vector<Signature> getAllSignatures() {
  auto types = llvm::make_filter_range(getAllElementTypes(), std::not_fn(isComplex));
  std::vector<Signature> signatures;
  for (const FunctionInfo &info : getAllFunctions())
    for (ElementType type : types) {
      if (!info.accepts(type) || info.result == FunctionInfo::Complex)
        continue;
      if (info.result != FunctionInfo::Given) {
        signatures.push_back(
            {info.function, type, info.result == FunctionInfo::Bool ? ElementType::Bool : type});
        continue;
      }
      for (ElementType result : types)
        if (info.function == Function::Cast ||
            (info.accepts(result) && getByteSize(result) == getByteSize(type)))
          signatures.push_back({info.function, type, result});
    }
  return signatures;
}

Target getTarget(StringRef triple, StringRef cpu) {
  return check(getTargets(triple, {cpu.str()})).front();
}

std::vector<Target> getRunnableTargets() {
  Target host = getTarget("", "native");
  std::vector<Target> targets = check(getTargets("", {"portable"}));
  llvm::erase_if(targets, [&](const Target &target) {
    return !llvm::equal(target.requiredFeatures, host.requiredFeatures,
                        [](uint32_t needed, uint32_t present) { return (needed & ~present) == 0; });
  });
  return targets;
}

std::string compileKernels(ArrayRef<Signature> signatures, const Target &target, unsigned lanes,
                           bool asText) {
  Location location = UnknownLoc::get(&getContext());
  OwningOpRef<ModuleOp> kernels = ModuleOp::create(location);
  for (const Signature &signature : signatures)
    buildKernel(ImplicitLocOpBuilder::atBlockEnd(location, kernels->getBody()), signature, target,
                lanes ? lanes : target.vectorBytes / 4);

  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module = check(translateKernels(*kernels, target.triple, context));
  for (llvm::Function &function : *module)
    if (!function.isDeclaration())
      setTarget(function, target);
  optimizeModule(*module);

  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  check(emitMachineCode(*module, stream, asText));
  return std::string(bytes);
}

LoadedKernels::LoadedKernels(ArrayRef<Signature> signatures, const Target &target, unsigned lanes) {
  std::string object = compileKernels(signatures, target, lanes);
  jit = check(llvm::orc::LLJITBuilder().create());
  check(jit->addObjectFile(llvm::MemoryBuffer::getMemBufferCopy(object)));
}

LoadedKernels::~LoadedKernels() = default;

Kernel LoadedKernels::get(const Signature &signature) const {
  return check(jit->lookup(signature.getName())).toPtr<Kernel>();
}

} // namespace tenon::test
