// Straight-line code for a call: no interpreter stands between the caller and the kernels.
#include "compiler/emit/Calls.h"

#include "compiler/codegen/Kernels.h"
#include "compiler/codegen/cpu/KernelFrame.h"
#include "compiler/dialect/Sizes.h"
#include "compiler/emit/Dispatches.h"
#include "compiler/emit/Recording.h"
#include "compiler/transforms/memory/Arena.h"

#include "tenon/abi.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tenon {
namespace {

/// LLVM's time grows faster than the length of a function, so long schedules are cut up.
constexpr size_t stepsPerFunction = 32;

std::string atNode(Location location, StringRef message) {
  std::string node = describeNode(location);
  // A name must not look like a place for a value.
  llvm::replace(node, '{', '(');
  llvm::replace(node, '}', ')');
  return (node.empty() ? "" : node + ": ") + message.str();
}

/// The fields of tenon_invocation.
enum InvocationField : uint8_t {
  Launch,
  Dims,
  Buffers,
  Workspace,
  Fault,
  Variant,
  LoadedWeights,
  Recorder,
  Extents
};

llvm::Value *loadField(HostBuilder &builder, InvocationField field) {
  llvm::Type *pointer = builder.getPtrTy();
  auto *type = llvm::StructType::get(pointer, pointer, pointer, pointer, pointer,
                                     builder.getInt32Ty(), pointer, pointer, pointer);
  return builder.CreateLoad(type->getElementType(field),
                            builder.CreateStructGEP(type, builder.getArgument(0), field));
}

/// Where each argument and result is: a position in tenon_invocation.buffers, and a byte offset.
using Ports = llvm::DenseMap<Value, std::pair<unsigned, Expr>>;

Ports getPorts(const Entry &entry) {
  FuncOp function = entry.function;
  SmallVector<Value> values(function.getArguments());
  llvm::append_range(values, function.front().getTerminator()->getOperands());
  Ports ports;
  unsigned next = 0;
  Expr savedSize;
  size_t arguments = function.getNumArguments();
  unsigned nextState = entry.signature.inputs.size() + entry.signature.outputs.size();
  size_t states = llvm::count_if(llvm::seq(function.getNumResults()),
                                 [&](unsigned result) { return getStateOf(function, result); });
  for (auto [position, value] : llvm::enumerate(values)) {
    if (position == arguments)
      next = entry.signature.inputs.size();
    if (position + states >= (position < arguments ? arguments : values.size())) {
      ports.try_emplace(value, nextState++, 0);
      continue;
    }
    if (!isSaved(function, position)) {
      ports[value] = {next++, 0};
      continue;
    }
    ports[value] = {next, savedSize};
    savedSize += getAllocatedSize(typeOf(value), function);
  }
  return ports;
}

Shape getMeasuredExtents(const Model &model, const Entry &entry) {
  Shape extents;
  for (const Port &output : entry.signature.outputs)
    llvm::append_range(extents, output.shape);
  for (const Port &input : entry.signature.inputs)
    for (const Expr &extent : input.shape)
      if (model.getInputDim(extent) == TENON_DERIVED_EXTENT)
        extents.push_back(extent);
  return extents;
}

void emitRequirement(HostBuilder &builder, RequireOp requirement, llvm::Value *fault) {
  SmallVector<llvm::Value *> values;
  for (const Expr &value : requirement.getValues())
    values.push_back(builder.emit(value));
  llvm::Value *signs = builder.getInt64(0);
  for (const Expr &condition : requirement.getConditions())
    signs = builder.CreateOr(builder.emit(condition), signs);
  llvm::Value *fails = builder.CreateIsNeg(signs);
  builder.exitIf(builder.CreateAnd(builder.CreateNot(builder.getOverflow()), fails), [&] {
    builder.returnFault(
        fault, requirement->hasAttr(fullAttribute) ? TENON_STATE_FULL : TENON_SHAPE_MISMATCH,
        atNode(requirement.getLoc(), requirement.getMessage()), values);
  });
}

void emitBlock(HostBuilder &caller, mlir::Block &block, llvm::Value *symbols, const Model &model,
               const Globals &globals, const Ports &ports);

/// Builds a function that takes some of a block's steps, given the tenon_invocation and the values
/// of the symbols.
class StepEmitter {
public:
  StepEmitter(llvm::Module &module, const Model &model, const Globals &globals, const Ports &ports)
      : builder(module, model, "steps", llvm::Type::getInt32Ty(module.getContext()),
                SmallVector<llvm::Type *>(2, llvm::PointerType::get(module.getContext(), 0))),
        module(module), model(model), globals(globals), ports(ports),
        symbols(builder.getArgument(1)) {}

  llvm::Function *emit(ArrayRef<Operation *> steps) {
    unsigned slots = 0;
    for (Operation *step : steps)
      slots = std::max(slots, step->getNumOperands());
    frame = builder.CreateAlloca(llvm::ArrayType::get(builder.getInt64Ty(), FirstSlotCell + slots));
    builder.setDims(symbols, /*isChecked=*/false);
    builder.CreateStore(symbols, getCell(DimsCell));
    builder.CreateStore(builder.getInt64(0), getCell(FaultCell));
    workspace = loadField(Workspace);
    for (Operation *step : steps)
      llvm::TypeSwitch<Operation *>(step)
          .Case([&](LaunchOp launch) { model.shaders ? emitOnDevice(launch) : emitLaunch(launch); })
          .Case([&](IfOp branch) { emitIf(branch); })
          .Case([&](LoopOp loop) { emitLoop(loop); })
          .Case([&](SizeOp size) { emitSize(size); })
          .Case([&](RequireOp check) { emitRequirement(builder, check, loadField(Fault)); });
    builder.CreateRet(builder.getInt32(TENON_OK));
    return builder.getFunction();
  }

private:
  llvm::Value *loadField(InvocationField field) { return tenon::loadField(builder, field); }

  llvm::BasicBlock *createBlock() {
    return llvm::BasicBlock::Create(builder.getContext(), "", builder.getFunction());
  }

  void emitIf(IfOp branch) {
    llvm::Value *flag = readScalar(branch.getCondition(), builder.getInt8Ty());
    llvm::BasicBlock *arms[] = {createBlock(), createBlock()}, *after = createBlock();
    builder.CreateCondBr(builder.CreateIsNotNull(flag), arms[0], arms[1]);
    for (auto [arm, region] : llvm::zip(arms, branch->getRegions())) {
      builder.SetInsertPoint(arm);
      emitBlock(builder, region.front(), symbols, model, globals, ports);
      builder.CreateBr(after);
    }
    builder.SetInsertPoint(after);
  }

  void emitSize(SizeOp size) {
    llvm::Value *value = readScalar(size.getValue(), builder.getInt64Ty());
    llvm::Value *limit = builder.emit(size.getLimit()[0]);
    builder.exitIf(
        builder.CreateOr(builder.CreateIsNeg(value), builder.CreateICmpSGT(value, limit)), [&] {
          builder.returnFault(loadField(Fault), TENON_SHAPE_MISMATCH,
                              atNode(size.getLoc(), sizeFault), {value, limit});
        });
    builder.CreateStore(value, getSymbolCell(size.getSymbol()));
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
    emitBlock(builder, *loop.getBody(), symbols, model, globals, ports);
    builder.CreateStore(builder.CreateAdd(iteration, builder.getInt64(1)), counter);
    builder.CreateBr(test);
    builder.SetInsertPoint(after);
  }

  llvm::Value *getSymbolCell(StringRef name) {
    return builder.CreateConstGEP1_64(builder.getInt64Ty(), symbols, model.getSymbolNumber(name));
  }

  llvm::Value *getCell(unsigned cell) {
    return builder.CreateConstGEP1_64(builder.getInt64Ty(), frame, cell);
  }

  llvm::Value *getBase(Value buffer) {
    llvm::Type *pointer = builder.getPtrTy();
    if (auto port = ports.find(buffer); port != ports.end()) {
      auto [position, offset] = port->second;
      llvm::Value *base = builder.CreateLoad(
          pointer, builder.CreateConstGEP1_64(pointer, loadField(Buffers), position));
      return builder.CreatePtrAdd(base, builder.emit(offset));
    }
    if (auto constant = buffer.getDefiningOp<ConstantOp>())
      return builder.CreatePtrAdd(model.weightsHeader ? loadField(LoadedWeights) : globals.weights,
                                  builder.getInt64(model.weights.getOffset(constant)));
    return builder.CreatePtrAdd(workspace, builder.emitStart(buffer.getDefiningOp<BufferOp>()));
  }

  Binding getBinding(Value buffer) {
    auto port = ports.find(buffer);
    return emitBinding(builder, model, buffer, port == ports.end() ? nullptr : &port->second);
  }

  /// What a buffer starts with, whichever device holds it.
  llvm::Value *readScalar(Value buffer, llvm::Type *type) {
    if (model.shaders)
      return emitDeviceRead(builder, workspace, getBinding(buffer), type);
    return builder.CreateLoad(type, getBase(buffer));
  }

  llvm::Value *getKernel(unsigned number) {
    if (!globals.kernelTable)
      return module.getFunction(model.getKernelSymbol(number, 0));
    llvm::Type *pointer = builder.getPtrTy();
    llvm::Value *position =
        builder.CreateAdd(loadField(Variant), builder.getInt32(number * model.targets.size()));
    return builder.CreateLoad(pointer, builder.CreateGEP(pointer, globals.kernelTable, position));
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
    emitRecording(builder, model, launch, loadField(Recorder), symbols);
  }

  void emitLaunch(LaunchOp launch) {
    for (auto [slot, buffer, offset] : llvm::enumerate(launch.getBuffers(), launch.getOffsets())) {
      llvm::Value *base = getBase(buffer);
      llvm::Value *bytes = builder.emit(offset * getByteSize(elementTypeOf(buffer)));
      builder.CreateStore(builder.CreatePtrAdd(base, bytes), getCell(FirstSlotCell + slot));
    }
    setParameters(launch);
    FuncOp source = model.getKernel(launch);
    Expr cycles = estimateCycles(source);
    if (mlir::DictionaryAttr parameters = launch.getParametersAttr()) {
      cycles = cycles.substitute(
          [&](const Atom &atom) { return parameters.getAs<ExprsAttr>(atom.name).getValue()[0]; });
    }
    llvm::Value *kernel = getKernel(model.getKernelNumber(launch));
    llvm::Type *pointer = builder.getPtrTy(), *i32 = builder.getInt32Ty();
    // Where a second thread could not get its least share, the kernel is called directly.
    if (provablyLess(cycles, int64_t(2) * TENON_MIN_THREAD_COST)) {
      builder.CreateCall(llvm::FunctionType::get(builder.getVoidTy(), {pointer, i32, i32}, false),
                         kernel, {frame, builder.getInt32(0), builder.getInt32(1)});
    } else {
      auto *type = llvm::FunctionType::get(
          builder.getVoidTy(), {pointer, pointer, pointer, builder.getInt64Ty()}, false);
      llvm::Value *cost = builder.emit(cycles);
      builder.CreateCall(type, loadField(Launch), {builder.getArgument(0), kernel, frame, cost});
    }
    emitRecording(builder, model, launch, loadField(Recorder), symbols);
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
  const Globals &globals;
  const Ports &ports;
  llvm::Value *symbols, *frame = nullptr, *workspace = nullptr;
};

/// Makes `caller`, whose first argument is the tenon_invocation, take the steps of `block`.
void emitBlock(HostBuilder &caller, mlir::Block &block, llvm::Value *symbols, const Model &model,
               const Globals &globals, const Ports &ports) {
  auto requirements = groupRequirements(block);
  auto function = dyn_cast<FuncOp>(block.getParentOp());
  Sizes sizes(function);
  SmallVector<Operation *> steps;
  // The other requirements of the function's own block have been checked by `measure`.
  for (RequireOp requirement : requirements.lookup(nullptr))
    if (!function || sizes.occurIn(requirement))
      steps.push_back(requirement);
  for (Operation &op : block) {
    if (isa<LaunchOp, IfOp, LoopOp, SizeOp>(op))
      steps.push_back(&op);
    llvm::append_range(steps, requirements.lookup(&op));
  }
  for (size_t first = 0; first < steps.size(); first += stepsPerFunction) {
    llvm::Function *part =
        StepEmitter(*caller.getFunction()->getParent(), model, globals, ports)
            .emit(ArrayRef(steps).drop_front(first).take_front(stepsPerFunction));
    llvm::Value *status = caller.CreateCall(part, {caller.getArgument(0), symbols});
    caller.exitIf(caller.CreateIsNotNull(status), [&] { caller.CreateRet(status); });
  }
}

} // namespace

llvm::Constant *declareKernels(llvm::Module &module, const Model &model) {
  if (model.shaders)
    return nullptr;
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

llvm::Function *emitMeasure(llvm::Module &module, const Model &model, const Entry &entry) {
  llvm::Type *pointer = llvm::PointerType::get(module.getContext(), 0);
  HostBuilder builder(module, model, "measure", llvm::Type::getInt32Ty(module.getContext()),
                      {pointer, pointer, pointer, pointer});
  llvm::Value *extents = builder.getArgument(1), *fault = builder.getArgument(3);
  builder.setDims(builder.getArgument(0), /*isChecked=*/true);
  FuncOp function = entry.function;
  Sizes sizes(function);
  for (FuncOp source : {entry.prerequisite, function})
    if (source)
      for (RequireOp requirement : source.getOps<RequireOp>())
        if (!sizes.occurIn(requirement))
          emitRequirement(builder, requirement, fault);

  for (auto [position, extent] : llvm::enumerate(getMeasuredExtents(model, entry))) {
    llvm::Value *value = builder.emit(extent);
    builder.CreateStore(value, builder.CreateConstGEP1_64(builder.getInt64Ty(), extents, position));
  }

  Ports ports = getPorts(entry);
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

llvm::Function *emitRun(llvm::Module &module, const Model &model, const Entry &entry,
                        const Globals &globals) {
  HostBuilder builder(module, model, "call", llvm::Type::getInt32Ty(module.getContext()),
                      llvm::PointerType::get(module.getContext(), 0));
  llvm::Value *symbols = loadField(builder, Dims);
  if (size_t dims = model.interface.dims.size() + model.interface.stateDims.size();
      model.symbols.size() > dims) {
    llvm::Value *extended =
        builder.CreateAlloca(llvm::ArrayType::get(builder.getInt64Ty(), model.symbols.size()));
    builder.CreateMemCpy(extended, llvm::Align(8), symbols, llvm::Align(8), dims * sizeof(int64_t));
    symbols = extended;
  }
  FuncOp function = entry.function;
  emitBlock(builder, function.front(), symbols, model, globals, getPorts(entry));
  if (model.interface.hasSizes()) {
    Shape extents;
    for (const State &state : model.interface.states)
      llvm::append_range(extents, state.next.getRealShape());
    for (const Port &output : model.interface.outputs)
      llvm::append_range(extents, output.getRealShape());
    builder.setDims(symbols, /*isChecked=*/false);
    llvm::Value *cells = loadField(builder, Extents);
    for (auto [position, extent] : llvm::enumerate(extents))
      builder.CreateStore(builder.emit(extent),
                          builder.CreateConstGEP1_64(builder.getInt64Ty(), cells, position));
  }
  builder.CreateRet(builder.getInt32(TENON_OK));
  return builder.getFunction();
}

} // namespace tenon
