// What stands before and after the steps of a call: its checks, its symbols and its extents.
#include "compiler/codegen/host/Calls.h"

#include "compiler/codegen/host/Dispatches.h"
#include "compiler/codegen/model/Dims.h"
#include "compiler/dialect/Sizes.h"

#include "tenon/abi.h"

namespace tenon {
namespace {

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

/// A few instructions, which may use the arguments of their function.
using Task = std::function<void(HostBuilder &)>;

/// LLVM's time grows faster than the length of a function, so many tasks go into several. Those
/// take the arguments of `caller`, and then `symbols`. With `onOverflow`, which must return,
/// arithmetic is checked.
void emitTasks(HostBuilder &caller, const Model &model, llvm::Value *symbols, ArrayRef<Task> tasks,
               llvm::function_ref<void(HostBuilder &)> onOverflow = nullptr) {
  constexpr size_t tasksPerFunction = 128;
  auto emitPart = [&](HostBuilder &builder, llvm::Value *values, ArrayRef<Task> part) {
    builder.setDims(values, /*isChecked=*/bool(onOverflow));
    for (const Task &task : part)
      task(builder);
    builder.exitIf(builder.getOverflow(), [&] { onOverflow(builder); });
  };
  if (tasks.size() <= tasksPerFunction)
    return emitPart(caller, symbols, tasks);

  SmallVector<llvm::Value *> arguments(llvm::make_pointer_range(caller.getFunction()->args()));
  arguments.push_back(symbols);
  for (size_t first = 0; first < tasks.size(); first += tasksPerFunction) {
    HostBuilder builder(*caller.getFunction()->getParent(), model, "part", caller.getInt32Ty(),
                        SmallVector<llvm::Type *>(arguments.size(), caller.getPtrTy()));
    emitPart(builder, builder.getArgument(arguments.size() - 1),
             tasks.drop_front(first).take_front(tasksPerFunction));
    builder.CreateRet(builder.getInt32(TENON_OK));
    llvm::Value *status = caller.CreateCall(builder.getFunction(), arguments);
    caller.exitIf(caller.CreateIsNotNull(status), [&] { caller.CreateRet(status); });
  }
}

void addNamedExtentTasks(std::vector<Task> &tasks, const Model &model) {
  for (NamedExtentAttr extent : model.interface.namedExtents)
    tasks.emplace_back([extent](HostBuilder &part) {
      part.define(extent.getName(), part.emit(extent.getValue()));
    });
}

void addLevelTasks(std::vector<Task> &tasks, const Offsets &offsets,
                   const Offsets::Measures &arena) {
  for (unsigned number : llvm::seq(arena.firstLevel, arena.endLevel))
    tasks.emplace_back(
        [number, &offsets](HostBuilder &b) { b.emitLevel(number, offsets.levels[number]); });
}

/// The arena's size may be used once these have passed.
void addArenaTasks(std::vector<Task> &tasks, const Offsets &offsets,
                   const Offsets::Measures &arena) {
  for (const Expr &size : arena.dynamicSizes)
    tasks.emplace_back([&size](HostBuilder &part) { part.emit(size); });
  addLevelTasks(tasks, offsets, arena);
  tasks.emplace_back([&arena](HostBuilder &part) { part.emit(arena.size); });
}

void addExtentTasks(std::vector<Task> &tasks, ShapeRef extents,
                    llvm::Value *(*getCells)(HostBuilder &)) {
  for (size_t position : llvm::seq(extents.size()))
    tasks.emplace_back([position, extent = extents[position], getCells](HostBuilder &builder) {
      llvm::Value *value = builder.emit(extent), *cells = getCells(builder);
      builder.CreateStore(value, builder.CreateConstGEP1_64(builder.getInt64Ty(), cells, position));
    });
}

/// Room for `count` symbols, of which the first `known` have their values at `dims`.
llvm::Value *extendSymbols(HostBuilder &builder, llvm::Value *dims, size_t known, size_t count) {
  llvm::Value *symbols = builder.CreateAlloca(llvm::ArrayType::get(builder.getInt64Ty(), count));
  builder.CreateMemCpy(symbols, llvm::Align(8), dims, llvm::Align(8), known * sizeof(int64_t));
  return symbols;
}

/// Asks the context for the arena that waits for `size`, and keeps its address.
void emitHostReservation(HostBuilder &builder, const Offsets &offsets, SizeOp size) {
  const Offsets::Measures &arena = offsets.arenas.at(size);
  llvm::Type *pointer = builder.getPtrTy();
  llvm::Value *bytes = builder.emit(arena.size);
  llvm::Value *memory =
      builder.CreateCall(llvm::FunctionType::get(
                             pointer, {pointer, builder.getInt32Ty(), builder.getInt64Ty()}, false),
                         builder.loadField(InvocationField::Reserve),
                         {builder.getArgument(0), builder.getInt32(arena.number), bytes});
  builder.exitIf(builder.CreateIsNull(memory), [&] {
    builder.returnFault(
        builder.loadField(InvocationField::Fault), TENON_OUT_OF_MEMORY, size.getLoc(),
        "cannot allocate {0} bytes for its size of {1}; with --max-size a call allocates nothing",
        {bytes, builder.emit(Expr::symbol(size.getSymbol()))});
  });
  builder.CreateStore(memory, builder.getArenaCell(offsets, arena.number));
}

/// Tells the runtime where the unbounded output `number` of a function is.
void emitOutputInContext(HostBuilder &builder, const Model &model, const Entry &entry,
                         size_t number) {
  Value buffer = FuncOp(entry.function).front().getTerminator()->getOperand(number);
  const Port &output = entry.signature.outputs[number];
  size_t position = entry.signature.inputs.size() + number;
  llvm::Value *workspace = builder.loadField(InvocationField::Workspace);
  if (model.isOnGpu)
    return emitDelivery(builder, workspace, emitBinding(builder, model, buffer, nullptr),
                        product(output.realShape) * getByteSize(output.type), position);
  llvm::Value *address = builder.emitAddress(buffer.getDefiningOp<BufferOp>(), workspace);
  builder.CreateStore(
      address, builder.CreateConstGEP1_64(builder.getPtrTy(),
                                          builder.loadField(InvocationField::Buffers), position));
}

} // namespace

llvm::Function *emitMeasure(llvm::Module &module, const Model &model, const Entry &entry) {
  enum Argument : uint8_t { Dims, Extents, Size, Fault, ArgumentCount };
  HostBuilder builder(
      module, model, "measure", llvm::Type::getInt32Ty(module.getContext()),
      SmallVector<llvm::Type *>(ArgumentCount, llvm::PointerType::get(module.getContext(), 0)));
  const Offsets &offsets = entry.offsets;
  llvm::Value *symbols = builder.getArgument(Dims);
  if (!offsets.levels.empty() || !model.interface.namedExtents.empty())
    symbols = extendSymbols(builder, symbols, listDims(model.interface, entry.signature).size(),
                            model.symbols.size() + offsets.levels.size());

  std::vector<Task> tasks;
  addNamedExtentTasks(tasks, model);
  FuncOp function = entry.function;
  for (FuncOp source : {entry.prerequisite, function})
    if (Sizes own(source); source)
      for (RequireOp check : source.getOps<RequireOp>())
        if (!own.occurIn(check))
          tasks.emplace_back(
              [check](HostBuilder &part) { part.emitRequirement(check, part.getArgument(Fault)); });
  addExtentTasks(tasks, getMeasuredExtents(model, entry),
                 [](HostBuilder &part) { return part.getArgument(Extents); });
  const Offsets::Measures &workspace = offsets.arenas.at(nullptr);
  addArenaTasks(tasks, offsets, workspace);
  tasks.emplace_back([&](HostBuilder &part) {
    part.CreateStore(part.emit(workspace.size), part.getArgument(Size));
  });
  Sizes sizes(function);
  llvm::SetVector<ExprsAttr> scratchSizes;
  for (const Expr &size : llvm::make_second_range(entry.scratch.sizes))
    if (!sizes.occurIn(size))
      scratchSizes.insert(ExprsAttr::get(function.getContext(), size));
  for (ExprsAttr size : scratchSizes)
    tasks.emplace_back([size](HostBuilder &part) {
      llvm::Value *bytes = part.emit(size.getValue()[0]);
      llvm::Value *cell = part.CreateConstGEP1_64(part.getInt64Ty(), part.getArgument(Size), 1);
      llvm::Value *most = part.CreateLoad(part.getInt64Ty(), cell);
      part.CreateStore(part.CreateSelect(part.CreateICmpSLT(most, bytes), bytes, most), cell);
    });
  emitTasks(builder, model, symbols, tasks, [&](HostBuilder &part) {
    part.returnFault(part.getArgument(Fault), TENON_SHAPE_MISMATCH,
                     mlir::UnknownLoc::get(function.getContext()),
                     "the dimensions are so large that the size of a tensor overflows", {});
  });
  builder.CreateRet(builder.getInt32(TENON_OK));
  return builder.getFunction();
}

llvm::Function *emitReservation(llvm::Module &module, const Model &model,
                                ArrayRef<RequireOp> requirements, Operation *size) {
  llvm::Type *pointer = llvm::PointerType::get(module.getContext(), 0);
  HostBuilder builder(module, model, "reserve", llvm::Type::getInt32Ty(module.getContext()),
                      {pointer, pointer});
  Operation *place = size ? size : requirements.front();
  const Offsets &offsets = model.getEntry(place).offsets;
  auto arena = size ? offsets.arenas.find(size) : offsets.arenas.end();
  std::vector<Task> tasks;
  for (RequireOp check : requirements)
    tasks.emplace_back([check](HostBuilder &part) {
      part.emitRequirement(check, part.loadField(InvocationField::Fault));
    });
  if (arena != offsets.arenas.end())
    addArenaTasks(tasks, offsets, arena->second);
  emitTasks(builder, model, builder.getArgument(1), tasks, [&](HostBuilder &part) {
    part.returnFault(part.loadField(InvocationField::Fault), TENON_SHAPE_MISMATCH, place->getLoc(),
                     "it gives a size so large that the size of a tensor overflows", {});
  });
  if (arena != offsets.arenas.end()) {
    builder.setDims(builder.getArgument(1), /*isChecked=*/false);
    if (model.isOnGpu)
      emitDeviceReservation(builder, builder.loadField(InvocationField::Workspace), size,
                            arena->second);
    else
      emitHostReservation(builder, offsets, cast<SizeOp>(size));
  }
  builder.CreateRet(builder.getInt32(TENON_OK));
  return builder.getFunction();
}

llvm::Function *emitRun(llvm::Module &module, const Model &model, const Entry &entry,
                        const Globals &globals) {
  HostBuilder builder(module, model, "call", llvm::Type::getInt32Ty(module.getContext()),
                      llvm::PointerType::get(module.getContext(), 0));
  llvm::Value *symbols = builder.loadField(InvocationField::Dims);
  ArrayRef<State> states = entry.getStates(model.interface);
  size_t dims = listDims(model.interface, entry.signature).size() +
                (states.empty() ? 0 : model.interface.stateDims.size());
  if (size_t count = model.countCells(entry); count > dims)
    symbols = extendSymbols(builder, symbols, dims, count);
  for (size_t cell : llvm::seq(model.getScratchCell(entry, 0), model.countCells(entry)))
    builder.CreateStore(builder.getInt64(0),
                        builder.CreateConstGEP1_64(builder.getInt64Ty(), symbols, cell));
  std::vector<Task> before, after;
  addNamedExtentTasks(before, model);
  addLevelTasks(before, entry.offsets, entry.offsets.arenas.at(nullptr));
  emitTasks(builder, model, symbols, before);
  FuncOp function = entry.function;
  emitSteps(builder, function.front(), symbols, {model, globals, entry, entry.getPortPlaces()});
  if (entry.hasSizes(model.interface)) {
    // The saved values follow these, and have no sizes.
    auto outputs = ArrayRef(entry.signature.outputs).drop_back(getRole(function) == Role::Forward);
    Shape extents;
    for (const State &state : states)
      llvm::append_range(extents, state.next.getRealShape());
    for (const Port &output : outputs)
      llvm::append_range(extents, output.getRealShape());
    addExtentTasks(after, extents,
                   [](HostBuilder &part) { return part.loadField(InvocationField::Extents); });
    for (size_t number : llvm::seq(outputs.size()))
      if (outputs[number].isInContext())
        after.emplace_back(
            [&, number](HostBuilder &part) { emitOutputInContext(part, model, entry, number); });
    emitTasks(builder, model, symbols, after);
  }
  builder.CreateRet(builder.getInt32(TENON_OK));
  return builder.getFunction();
}

} // namespace tenon
