// Straight-line code for a call: no interpreter stands between the caller and the kernels.
#include "compiler/emit/Calls.h"

#include "compiler/codegen/Kernels.h"
#include "compiler/codegen/cpu/KernelFrame.h"
#include "compiler/emit/HostBuilder.h"

namespace tenon {
namespace {

/// LLVM's time grows faster than the length of a function, so long schedules are cut up.
constexpr size_t launchesPerFunction = 32;
/// Below this no thread is worth waking, and a kernel is called directly.
constexpr int64_t inlineCycles = 12000;

std::string atNode(Location location, StringRef message) {
  std::string node = describeNode(location);
  // A name must not look like a place for a value.
  llvm::replace(node, '{', '(');
  llvm::replace(node, '}', ')');
  return (node.empty() ? "" : node + ": ") + message.str();
}

/// The fields of tenon_invocation.
enum InvocationField : uint8_t { Launch, Dims, Buffers, Workspace, Fault, Variant };

/// Builds a function that makes some of the launches, given the tenon_invocation.
class LaunchEmitter {
public:
  LaunchEmitter(llvm::Module &module, const Model &model, llvm::Constant *weights,
                llvm::Constant *kernelTable, const llvm::DenseMap<Value, unsigned> &ports)
      : builder(module, model, "launch", llvm::Type::getInt32Ty(module.getContext()),
                llvm::PointerType::get(module.getContext(), 0)),
        module(module), model(model), weights(weights), kernelTable(kernelTable), ports(ports) {}

  llvm::Function *emit(ArrayRef<LaunchOp> launches) {
    size_t slots = 0;
    for (LaunchOp launch : launches)
      slots = std::max(slots, launch.getBuffers().size());
    frame = builder.CreateAlloca(llvm::ArrayType::get(builder.getInt64Ty(), FirstSlotCell + slots));
    llvm::Value *dims = loadField(Dims);
    builder.setDims(dims, /*isChecked=*/false);
    builder.CreateStore(dims, getCell(DimsCell));
    builder.CreateStore(builder.getInt64(0), getCell(FaultCell));
    workspace = loadField(Workspace);
    for (LaunchOp launch : launches)
      emitLaunch(launch);
    builder.CreateRet(builder.getInt32(TENON_OK));
    return builder.getFunction();
  }

private:
  llvm::Value *loadField(InvocationField field) {
    llvm::Type *pointer = builder.getPtrTy();
    auto *type =
        llvm::StructType::get(pointer, pointer, pointer, pointer, pointer, builder.getInt32Ty());
    return builder.CreateLoad(type->getElementType(field),
                              builder.CreateStructGEP(type, builder.getArgument(0), field));
  }

  llvm::Value *getCell(unsigned cell) {
    return builder.CreateConstGEP1_64(builder.getInt64Ty(), frame, cell);
  }

  llvm::Value *getBase(Value buffer) {
    llvm::Type *pointer = builder.getPtrTy();
    if (auto port = ports.find(buffer); port != ports.end())
      return builder.CreateLoad(
          pointer, builder.CreateConstGEP1_64(pointer, loadField(Buffers), port->second));
    if (auto constant = buffer.getDefiningOp<ConstantOp>())
      return builder.CreatePtrAdd(weights, builder.getInt64(model.weights.getOffset(constant)));
    return builder.CreatePtrAdd(workspace, builder.emitStart(buffer.getDefiningOp<BufferOp>()));
  }

  llvm::Value *getKernel(unsigned number) {
    if (!kernelTable)
      return module.getFunction(model.getKernelSymbol(number, 0));
    llvm::Type *pointer = builder.getPtrTy();
    llvm::Value *position =
        builder.CreateAdd(loadField(Variant), builder.getInt32(number * model.targets.size()));
    return builder.CreateLoad(pointer, builder.CreateGEP(pointer, kernelTable, position));
  }

  void emitLaunch(LaunchOp launch) {
    for (auto [slot, buffer, offset] : llvm::enumerate(launch.getBuffers(), launch.getOffsets())) {
      llvm::Value *base = getBase(buffer);
      llvm::Value *bytes = builder.emit(offset * getByteSize(elementTypeOf(buffer)));
      builder.CreateStore(builder.CreatePtrAdd(base, bytes), getCell(FirstSlotCell + slot));
    }
    FuncOp source = model.getKernel(launch);
    llvm::Value *kernel = getKernel(model.getKernelNumber(launch));
    llvm::Type *pointer = builder.getPtrTy(), *i32 = builder.getInt32Ty();
    if (Expr cycles = estimateCycles(source); provablyLess(cycles, inlineCycles)) {
      builder.CreateCall(llvm::FunctionType::get(builder.getVoidTy(), {pointer, i32, i32}, false),
                         kernel, {frame, builder.getInt32(0), builder.getInt32(1)});
    } else {
      auto *type = llvm::FunctionType::get(
          builder.getVoidTy(), {pointer, pointer, pointer, builder.getInt64Ty()}, false);
      llvm::Value *cost = builder.emit(cycles);
      builder.CreateCall(type, loadField(Launch), {builder.getArgument(0), kernel, frame, cost});
    }
    if (!canFault(source))
      return;
    auto loadCell = [&](FrameCell cell) {
      return builder.CreateLoad(builder.getInt64Ty(), getCell(cell));
    };
    builder.exitIf(builder.CreateIsNotNull(loadCell(FaultCell)), [&] {
      SmallVector<llvm::Value *> values{loadCell(FaultIndexCell), loadCell(FaultExtentCell)};
      builder.returnFault(
          loadField(Fault), TENON_INDEX_OUT_OF_RANGE,
          atNode(launch.getLoc(), "index {0} is out of range for an axis of extent {1}"), values);
    });
  }

  HostBuilder builder;
  llvm::Module &module;
  const Model &model;
  llvm::Constant *weights, *kernelTable;
  const llvm::DenseMap<Value, unsigned> &ports;
  llvm::Value *frame = nullptr, *workspace = nullptr;
};

/// Declares the kernels that other objects hold. With several variants, gives a table of all of
/// them at [kernel][variant].
llvm::Constant *declareKernels(llvm::Module &module, const Model &model) {
  llvm::IRBuilder<> builder(module.getContext());
  SmallVector<llvm::Constant *> entries;
  for (unsigned kernel : llvm::seq(model.kernels.size()))
    for (unsigned variant : llvm::seq(model.targets.size())) {
      auto *function = cast<llvm::Function>(
          module
              .getOrInsertFunction(model.getKernelSymbol(kernel, variant), builder.getVoidTy(),
                                   builder.getPtrTy(), builder.getInt32Ty(), builder.getInt32Ty())
              .getCallee());
      if (function->isDeclaration())
        function->setVisibility(llvm::GlobalValue::HiddenVisibility);
      entries.push_back(function);
    }
  if (model.targets.size() == 1)
    return nullptr;
  return createConstantData(
      module,
      llvm::ConstantArray::get(llvm::ArrayType::get(builder.getPtrTy(), entries.size()), entries));
}

/// The position among tenon_invocation.buffers of each argument and result.
llvm::DenseMap<Value, unsigned> getPorts(FuncOp function) {
  llvm::DenseMap<Value, unsigned> ports;
  for (Value argument : function.getArguments())
    ports.try_emplace(argument, ports.size());
  for (Value result : function.front().getTerminator()->getOperands())
    ports.try_emplace(result, ports.size());
  return ports;
}

} // namespace

llvm::Function *emitMeasure(llvm::Module &module, const Model &model) {
  llvm::Type *pointer = llvm::PointerType::get(module.getContext(), 0);
  HostBuilder builder(module, model, "measure", llvm::Type::getInt32Ty(module.getContext()),
                      {pointer, pointer, pointer, pointer});
  llvm::Value *extents = builder.getArgument(1), *fault = builder.getArgument(3);
  builder.setDims(builder.getArgument(0), /*isChecked=*/true);
  FuncOp function = model.function;

  auto emitAll = [&](ShapeRef exprs) {
    return llvm::map_to_vector(exprs, [&](const Expr &expr) { return builder.emit(expr); });
  };
  for (RequireOp requirement : function.getOps<RequireOp>()) {
    SmallVector<llvm::Value *> values = emitAll(requirement.getValues());
    llvm::Value *signs = builder.getInt64(0);
    for (llvm::Value *condition : emitAll(requirement.getConditions()))
      signs = builder.CreateOr(condition, signs);
    llvm::Value *fails = builder.CreateIsNeg(signs);
    builder.exitIf(builder.CreateAnd(builder.CreateNot(builder.getOverflow()), fails), [&] {
      builder.returnFault(fault, TENON_SHAPE_MISMATCH,
                          atNode(requirement.getLoc(), requirement.getMessage()), values);
    });
  }

  unsigned position = 0;
  for (const Port &output : model.interface.outputs)
    for (llvm::Value *extent : emitAll(output.shape))
      builder.CreateStore(extent,
                          builder.CreateConstGEP1_64(builder.getInt64Ty(), extents, position++));

  llvm::DenseMap<Value, unsigned> ports = getPorts(function);
  llvm::Value *size = builder.getInt64(0);
  llvm::DenseSet<llvm::Value *> ends;
  for (BufferOp buffer : function.getOps<BufferOp>())
    if (!ports.contains(buffer))
      if (llvm::Value *end = builder.emitEnd(buffer); ends.insert(end).second)
        size = builder.emitMax(size, end);
  builder.exitIf(builder.getOverflow(), [&] {
    builder.returnFault(fault, TENON_SHAPE_MISMATCH,
                        "the dimensions are so large that the size of a tensor overflows", {});
  });
  builder.CreateStore(size, builder.getArgument(2));
  builder.CreateRet(builder.getInt32(TENON_OK));
  return builder.getFunction();
}

llvm::Function *emitRun(llvm::Module &module, const Model &model, llvm::Constant *weights) {
  FuncOp function = model.function;
  llvm::Constant *kernelTable = declareKernels(module, model);
  llvm::DenseMap<Value, unsigned> ports = getPorts(function);
  auto launches = llvm::to_vector(function.getOps<LaunchOp>());

  HostBuilder builder(module, model, "call", llvm::Type::getInt32Ty(module.getContext()),
                      llvm::PointerType::get(module.getContext(), 0));
  for (size_t first = 0; first < launches.size(); first += launchesPerFunction) {
    llvm::Function *part =
        LaunchEmitter(module, model, weights, kernelTable, ports)
            .emit(ArrayRef(launches).drop_front(first).take_front(launchesPerFunction));
    llvm::Value *status = builder.CreateCall(part, builder.getArgument(0));
    builder.exitIf(builder.CreateIsNotNull(status), [&] { builder.CreateRet(status); });
  }
  builder.CreateRet(builder.getInt32(TENON_OK));
  return builder.getFunction();
}

} // namespace tenon
