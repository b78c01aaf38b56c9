// Straight-line code for a call: no interpreter stands between the caller and the kernels.
#include "compiler/codegen/host/Steps.h"

#include "compiler/codegen/Kernels.h"
#include "compiler/codegen/cpu/KernelFrame.h"
#include "compiler/codegen/host/Calls.h"
#include "compiler/codegen/host/Dispatches.h"
#include "compiler/codegen/host/Externs.h"
#include "compiler/codegen/host/Recording.h"
#include "compiler/codegen/model/Scaling.h"
#include "compiler/dialect/Extern.h"
#include "compiler/dialect/Sizes.h"

#include "tenon/device_abi.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tenon {
namespace {

/// LLVM's time grows faster than the length of a function, so long schedules are cut up.
constexpr size_t stepsPerFunction = 32;

using Requirements = llvm::DenseMap<Operation *, SmallVector<RequireOp>>;

/// Gives tenon_loop.body. A thread that has scratch gets symbols of its own too.
llvm::Function *emitIteration(llvm::Module &module, const ParallelNest &nest,
                              const StepScope &scope) {
  enum Argument : uint8_t { Symbols = 1, Iteration, Memory };
  const Model &model = scope.model;
  llvm::LLVMContext &context = module.getContext();
  llvm::Type *pointer = llvm::PointerType::get(context, 0), *i64 = llvm::Type::getInt64Ty(context);
  HostBuilder builder(module, model, "iteration", llvm::Type::getInt32Ty(context),
                      {pointer, pointer, i64, pointer});
  size_t cells = model.countCells(scope.entry);
  llvm::Value *copy = builder.CreateAlloca(llvm::ArrayType::get(i64, cells));
  llvm::Value *shared = builder.getArgument(Symbols), *memory = builder.getArgument(Memory);
  llvm::Value *takesTurns = builder.CreateIsNull(memory);
  auto *apart = llvm::BasicBlock::Create(context, "", builder.getFunction());
  auto *steps = llvm::BasicBlock::Create(context, "", builder.getFunction());
  builder.CreateCondBr(takesTurns, steps, apart);

  builder.SetInsertPoint(apart);
  builder.CreateMemCpy(copy, llvm::Align(8), shared, llvm::Align(8), cells * sizeof(int64_t));
  for (size_t cell :
       llvm::seq(model.getScratchCell(scope.entry, getParallelDepth(nest.loops[0])), cells))
    builder.CreateStore(memory, builder.CreateConstGEP1_64(i64, copy, cell));
  builder.CreateBr(steps);

  builder.SetInsertPoint(steps);
  llvm::Value *symbols = builder.CreateSelect(takesTurns, shared, copy);
  builder.setDims(symbols, /*isChecked=*/false);
  llvm::Value *rest = builder.getArgument(Iteration);
  for (LoopOp outer : ArrayRef(nest.loops).drop_back()) {
    llvm::Value *count = builder.emit(outer.getTripCount());
    builder.define(outer.getCounter(), builder.CreateURem(rest, count));
    rest = builder.CreateUDiv(rest, count);
  }
  LoopOp innermost = nest.loops.back();
  builder.define(innermost.getCounter(), rest);
  emitSteps(builder, *innermost.getBody(), symbols, scope);
  builder.CreateRet(builder.getInt32(TENON_OK));
  return builder.getFunction();
}

/// Builds a function that takes some of a block's steps, given the tenon_invocation and the values
/// of the symbols.
class StepEmitter {
public:
  StepEmitter(llvm::Module &module, const StepScope &scope)
      : builder(module, scope.model, "steps", llvm::Type::getInt32Ty(module.getContext()),
                SmallVector<llvm::Type *>(2, llvm::PointerType::get(module.getContext(), 0))),
        module(module), scope(scope), model(scope.model), symbols(builder.getArgument(1)) {}

  llvm::Function *emit(ArrayRef<Operation *> steps, const Requirements &requirements) {
    unsigned slots = 0;
    for (Operation *step : steps)
      slots = std::max(slots, step->getNumOperands());
    frame = builder.CreateAlloca(llvm::ArrayType::get(builder.getInt64Ty(), FirstSlotCell + slots));
    builder.setDims(symbols, /*isChecked=*/false);
    builder.CreateStore(symbols, getCell(DimsCell));
    builder.CreateStore(builder.getInt64(0), getCell(FaultCell));
    workspace = builder.loadField(Workspace);
    for (Operation *step : steps)
      llvm::TypeSwitch<Operation *>(step)
          .Case([&](LaunchOp launch) { model.isOnGpu ? emitOnDevice(launch) : emitLaunch(launch); })
          .Case([&](IfOp branch) { emitIf(branch); })
          .Case([&](LoopOp loop) {
            loop.getParallel() && !model.isFirmware() ? emitParallelLoop(loop) : emitLoop(loop);
          })
          .Case([&](SizeOp size) { emitSize(size, requirements.lookup(size)); })
          .Case([&](RequireOp check) { emitRequirement(check); });
    builder.CreateRet(builder.getInt32(TENON_OK));
    return builder.getFunction();
  }

private:
  using enum InvocationField;

  llvm::BasicBlock *createBlock() {
    return llvm::BasicBlock::Create(builder.getContext(), "", builder.getFunction());
  }

  void emitIf(IfOp branch) {
    llvm::Value *flag = readScalar(branch.getCondition(), builder.getInt8Ty());
    llvm::BasicBlock *arms[] = {createBlock(), createBlock()}, *after = createBlock();
    builder.CreateCondBr(builder.CreateIsNotNull(flag), arms[0], arms[1]);
    for (auto [arm, region] : llvm::zip(arms, branch->getRegions())) {
      builder.SetInsertPoint(arm);
      emitSteps(builder, region.front(), symbols, scope);
      builder.CreateBr(after);
    }
    builder.SetInsertPoint(after);
  }

  void returnUnlessOk(llvm::Value *status) {
    builder.exitIf(builder.CreateIsNotNull(status), [&] { builder.CreateRet(status); });
  }

  void callOrReturn(llvm::Function *function) {
    returnUnlessOk(builder.CreateCall(function, {builder.getArgument(0), symbols}));
  }

  /// Nothing has shown that arithmetic on a size without a limit does not overflow.
  void emitRequirement(RequireOp check) {
    model.interface.allocates ? callOrReturn(emitReservation(module, model, check, nullptr))
                              : builder.emitRequirement(check, builder.loadField(Fault));
  }

  void emitSize(SizeOp size, ArrayRef<RequireOp> requirements) {
    llvm::Value *value = size.getValue() ? readScalar(size.getValue(), builder.getInt64Ty())
                                         : builder.emit(size.getFormula()->front());
    llvm::Value *limit = builder.emit(size.getMost());
    builder.exitIf(
        builder.CreateOr(builder.CreateIsNeg(value), builder.CreateICmpSGT(value, limit)), [&] {
          builder.returnFault(builder.loadField(Fault), TENON_SHAPE_MISMATCH, size.getLoc(),
                              sizeFault, {value, limit});
        });
    builder.CreateStore(value, getSymbolCell(size.getSymbol()));
    if (!size.isBounded())
      return callOrReturn(emitReservation(module, model, requirements, size));
    for (RequireOp check : requirements)
      emitRequirement(check);
  }

  void emitLoop(LoopOp loop) {
    llvm::Type *i64 = builder.getInt64Ty();
    llvm::Value *count = builder.emit(loop.hasCount() ? loop.getTripCount() : INT64_MAX);
    llvm::Value *counter = getSymbolCell(loop.getCounter());
    llvm::BasicBlock *test = createBlock(), *body = createBlock(), *after = createBlock();
    builder.CreateStore(builder.getInt64(0), counter);
    builder.CreateBr(test);
    builder.SetInsertPoint(test);
    llvm::Value *iteration = builder.CreateLoad(i64, counter);
    llvm::Value *continues = builder.CreateICmpSLT(iteration, count);
    if (loop.getConditional())
      continues = builder.CreateAnd(continues, builder.CreateIsNotNull(readScalar(
                                                   loop.getInitial()[0], builder.getInt8Ty())));
    builder.CreateCondBr(continues, body, after);
    builder.SetInsertPoint(body);
    emitSteps(builder, *loop.getBody(), symbols, scope);
    builder.CreateStore(builder.CreateAdd(iteration, builder.getInt64(1)), counter);
    builder.CreateBr(test);
    builder.SetInsertPoint(after);
  }

  /// Hands the runtime a tenon_loop.
  void emitParallelLoop(LoopOp loop) {
    ParallelNest nest(loop);
    Effort effort = estimateIteration(model, nest.loops.back());
    llvm::Value *fields[] = {
        builder.emit(nest.count),           builder.emit(scope.entry.scratch.getSize(loop)),
        builder.emit(effort.cycles),        builder.getInt64(effort.launches),
        emitIteration(module, nest, scope), symbols};
    auto *type = llvm::StructType::get(
        builder.getContext(), llvm::map_to_vector(fields, std::mem_fn(&llvm::Value::getType)));
    if (!loopRecord)
      loopRecord = llvm::IRBuilder<>(cast<llvm::Instruction>(frame)).CreateAlloca(type);
    for (auto [position, field] : llvm::enumerate(fields))
      builder.CreateStore(field, builder.CreateStructGEP(type, loopRecord, position));
    llvm::Type *pointer = builder.getPtrTy();
    returnUnlessOk(
        builder.CreateCall(llvm::FunctionType::get(builder.getInt32Ty(), {pointer, pointer}, false),
                           builder.loadField(Repeat), {builder.getArgument(0), loopRecord}));
  }

  llvm::Value *getSymbolCell(StringRef name) {
    return builder.CreateConstGEP1_64(builder.getInt64Ty(), symbols, model.getSymbolNumber(name));
  }

  llvm::Value *getCell(unsigned cell) {
    return builder.CreateConstGEP1_64(builder.getInt64Ty(), frame, cell);
  }

  llvm::Value *getBase(Value buffer) {
    llvm::Type *pointer = builder.getPtrTy();
    if (auto port = scope.ports.find(buffer); port != scope.ports.end()) {
      auto [position, offset] = port->second;
      if (position == TENON_REGION_SEED)
        return builder.loadField(Seed);
      llvm::Value *base = builder.CreateLoad(
          pointer, builder.CreateConstGEP1_64(pointer, builder.loadField(Buffers), position));
      return builder.CreatePtrAdd(base, builder.emit(offset));
    }
    if (auto constant = buffer.getDefiningOp<ConstantOp>())
      return builder.CreatePtrAdd(model.weightsHeader ? builder.loadField(LoadedWeights)
                                                      : scope.globals.weights,
                                  builder.getInt64(model.weights.getOffset(constant)));
    llvm::Value *planned = builder.emitAddress(buffer.getDefiningOp<BufferOp>(), workspace);
    auto unlessNull = [&](llvm::Value *memory, const Expr &offset) {
      return builder.CreateSelect(builder.CreateIsNull(memory), planned,
                                  builder.CreatePtrAdd(memory, builder.emit(offset)));
    };
    const Entry &entry = scope.entry;
    if (auto kept = entry.prepared.offsets.find(buffer); kept != entry.prepared.offsets.end())
      return unlessNull(builder.loadField(PreparedMemory), kept->second);
    auto own = entry.scratch.starts.find(buffer);
    if (own == entry.scratch.starts.end())
      return planned;
    llvm::Value *cell = builder.CreateConstGEP1_64(builder.getInt64Ty(), symbols,
                                                   model.getScratchCell(entry, own->second.depth));
    return unlessNull(builder.CreateLoad(pointer, cell), own->second.bytes);
  }

  Binding getBinding(Value buffer) {
    auto port = scope.ports.find(buffer);
    return emitBinding(builder, model, buffer, port == scope.ports.end() ? nullptr : &port->second);
  }

  /// What a buffer starts with, whichever device holds it.
  llvm::Value *readScalar(Value buffer, llvm::Type *type) {
    if (model.isOnGpu)
      return emitDeviceRead(builder, workspace, getBinding(buffer), type);
    return builder.CreateLoad(type, getBase(buffer));
  }

  llvm::Value *getKernel(unsigned number) {
    if (!scope.globals.kernelTable)
      return module.getFunction(model.getKernelSymbol(number, 0));
    llvm::Type *pointer = builder.getPtrTy();
    llvm::Value *position = builder.CreateAdd(builder.loadField(Variant),
                                              builder.getInt32(number * model.targets.size()));
    return builder.CreateLoad(pointer,
                              builder.CreateGEP(pointer, scope.globals.kernelTable, position));
  }

  void setParameters(LaunchOp launch) {
    if (mlir::DictionaryAttr parameters = launch.getParametersAttr())
      for (mlir::NamedAttribute parameter : parameters) {
        llvm::Value *value = builder.emit(cast<ExprsAttr>(parameter.getValue()).getValue()[0]);
        builder.CreateStore(value, getSymbolCell(parameter.getName()));
      }
  }

  /// The workspace is then the runtime's tenon_dispatcher.
  void emitOnDevice(LaunchOp launch) {
    setParameters(launch);
    emitDispatches(builder, model, launch, workspace,
                   [&](Value buffer) { return getBinding(buffer); });
    emitRecording(builder, model, launch, builder.loadField(Recorder), symbols);
  }

  void emitLaunch(LaunchOp launch) {
    for (auto [slot, buffer, offset] : llvm::enumerate(launch.getBuffers(), launch.getOffsets())) {
      llvm::Value *base = getBase(buffer);
      llvm::Value *bytes = builder.emit(offset * getByteSize(elementTypeOf(buffer)));
      builder.CreateStore(builder.CreatePtrAdd(base, bytes), getCell(FirstSlotCell + slot));
    }
    if (Value scratch = launch.getScratch())
      builder.CreateStore(getBase(scratch), getCell(FirstSlotCell + launch.getBuffers().size()));
    setParameters(launch);
    bool isExtern = bool(findExtern(model.getKernel(launch)));
    if (scope.entry.prepared.launches.contains(launch))
      callUnlessPrepared(launch);
    else
      isExtern ? emitExternCall(builder, model, launch, frame) : callKernel(launch);
    emitRecording(builder, model, launch, builder.loadField(Recorder), symbols);
    if (!isExtern && canFault(model.getKernel(launch)))
      returnIfFaulted(launch);
  }

  /// Such a kernel's cost is a number, so the branch computes nothing that a later step reuses.
  void callUnlessPrepared(LaunchOp launch) {
    llvm::BasicBlock *call = createBlock(), *after = createBlock();
    builder.CreateCondBr(builder.CreateIsNull(builder.loadField(IsPrepared)), call, after);
    builder.SetInsertPoint(call);
    callKernel(launch);
    builder.CreateBr(after);
    builder.SetInsertPoint(after);
  }

  void callKernel(LaunchOp launch) {
    Expr cycles = estimateCycles(model, launch);
    llvm::Value *kernel = getKernel(model.getKernelNumber(launch));
    llvm::Type *pointer = builder.getPtrTy(), *i32 = builder.getInt32Ty();
    // Where a second thread could not get its least share, the kernel is called directly. A kernel
    // of firmware has no shares.
    if (model.isFirmware() || provablyLess(cycles, int64_t(2) * TENON_MIN_THREAD_COST)) {
      builder.CreateCall(llvm::FunctionType::get(builder.getVoidTy(), {pointer, i32, i32}, false),
                         kernel, {frame, builder.getInt32(0), builder.getInt32(1)});
    } else {
      auto *type = llvm::FunctionType::get(
          builder.getVoidTy(), {pointer, pointer, pointer, builder.getInt64Ty()}, false);
      llvm::Value *cost = builder.emit(cycles);
      builder.CreateCall(type, builder.loadField(Launch),
                         {builder.getArgument(0), kernel, frame, cost});
    }
  }

  void returnIfFaulted(LaunchOp launch) {
    auto loadCell = [&](FrameCell cell) {
      return builder.CreateLoad(builder.getInt64Ty(), getCell(cell));
    };
    builder.exitIf(builder.CreateIsNotNull(loadCell(FaultCell)), [&] {
      SmallVector<llvm::Value *> values{loadCell(FaultIndexCell), loadCell(FaultExtentCell)};
      builder.returnFault(builder.loadField(Fault), TENON_INDEX_OUT_OF_RANGE, launch.getLoc(),
                          "index {0} is out of range for an axis of extent {1}", values);
    });
  }

  HostBuilder builder;
  llvm::Module &module;
  const StepScope &scope;
  const Model &model;
  llvm::Value *symbols, *frame = nullptr, *loopRecord = nullptr, *workspace = nullptr;
};

} // namespace

llvm::Constant *declareKernels(llvm::Module &module, const Model &model) {
  if (model.isOnGpu)
    return nullptr;
  llvm::IRBuilder<> builder(module.getContext());
  SmallVector<llvm::Constant *> entries;
  for (unsigned kernel : llvm::seq(model.kernels.size()))
    for (unsigned variant : llvm::seq(model.targets.size())) {
      if (findExtern(model.kernels[kernel])) {
        entries.push_back(llvm::ConstantPointerNull::get(builder.getPtrTy()));
        continue;
      }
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

void emitSteps(HostBuilder &caller, mlir::Block &block, llvm::Value *symbols,
               const StepScope &scope) {
  auto requirements = groupRequirements(block);
  auto function = dyn_cast<FuncOp>(block.getParentOp());
  Sizes sizes(function);
  SmallVector<Operation *> steps;
  // The other requirements of the function's own block have been checked by `measure`.
  for (RequireOp requirement : requirements.lookup(nullptr))
    if (!function || sizes.occurIn(requirement))
      steps.push_back(requirement);
  for (Operation &op : block)
    if (isa<LaunchOp, IfOp, LoopOp, SizeOp>(op))
      steps.push_back(&op);
  for (size_t first = 0; first < steps.size(); first += stepsPerFunction) {
    llvm::Function *part =
        StepEmitter(*caller.getFunction()->getParent(), scope)
            .emit(ArrayRef(steps).drop_front(first).take_front(stepsPerFunction), requirements);
    llvm::Value *status = caller.CreateCall(part, {caller.getArgument(0), symbols});
    caller.exitIf(caller.CreateIsNotNull(status), [&] { caller.CreateRet(status); });
  }
}

} // namespace tenon
