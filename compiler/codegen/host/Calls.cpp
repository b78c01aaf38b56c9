// What stands before and after the steps of a call: its checks, its symbols and its extents.
#include "compiler/codegen/host/Calls.h"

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

void addLevelTasks(std::vector<Task> &tasks, const Offsets &offsets) {
  for (unsigned number : llvm::seq(offsets.levels.size()))
    tasks.emplace_back(
        [number, &offsets](HostBuilder &b) { b.emitLevel(number, offsets.levels[number]); });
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

} // namespace

llvm::Function *emitMeasure(llvm::Module &module, const Model &model, const Entry &entry) {
  enum Argument : uint8_t { Dims, Extents, Size, Fault, ArgumentCount };
  HostBuilder builder(
      module, model, "measure", llvm::Type::getInt32Ty(module.getContext()),
      SmallVector<llvm::Type *>(ArgumentCount, llvm::PointerType::get(module.getContext(), 0)));
  const Offsets &offsets = entry.offsets;
  llvm::Value *symbols = builder.getArgument(Dims);
  if (!offsets.levels.empty())
    symbols = extendSymbols(builder, symbols, model.interface.dims.size(),
                            model.symbols.size() + offsets.levels.size());

  std::vector<Task> tasks;
  FuncOp function = entry.function;
  Sizes sizes(function);
  for (FuncOp source : {entry.prerequisite, function})
    if (source)
      for (RequireOp check : source.getOps<RequireOp>())
        if (!sizes.occurIn(check))
          tasks.emplace_back(
              [check](HostBuilder &part) { part.emitRequirement(check, part.getArgument(Fault)); });
  addExtentTasks(tasks, getMeasuredExtents(model, entry),
                 [](HostBuilder &part) { return part.getArgument(Extents); });
  for (const Expr &size : offsets.dynamicSizes)
    tasks.emplace_back([&size](HostBuilder &part) { part.emit(size); });
  addLevelTasks(tasks, offsets);
  tasks.emplace_back([&](HostBuilder &part) {
    part.CreateStore(part.emit(offsets.size), part.getArgument(Size));
  });
  emitTasks(builder, model, symbols, tasks, [&](HostBuilder &part) {
    part.returnFault(part.getArgument(Fault), TENON_SHAPE_MISMATCH,
                     mlir::UnknownLoc::get(function.getContext()),
                     "the dimensions are so large that the size of a tensor overflows", {});
  });
  builder.CreateRet(builder.getInt32(TENON_OK));
  return builder.getFunction();
}

llvm::Function *emitRun(llvm::Module &module, const Model &model, const Entry &entry,
                        const Globals &globals) {
  HostBuilder builder(module, model, "call", llvm::Type::getInt32Ty(module.getContext()),
                      llvm::PointerType::get(module.getContext(), 0));
  llvm::Value *symbols = builder.loadField(InvocationField::Dims);
  size_t dims = model.interface.dims.size() + model.interface.stateDims.size();
  if (size_t count = model.symbols.size() + entry.offsets.levels.size(); count > dims)
    symbols = extendSymbols(builder, symbols, dims, count);
  std::vector<Task> before, after;
  addLevelTasks(before, entry.offsets);
  emitTasks(builder, model, symbols, before);
  FuncOp function = entry.function;
  emitSteps(builder, function.front(), symbols, {model, globals, entry.getPortPlaces()});
  if (model.interface.hasSizes()) {
    Shape extents;
    for (const State &state : model.interface.states)
      llvm::append_range(extents, state.next.getRealShape());
    for (const Port &output : model.interface.outputs)
      llvm::append_range(extents, output.getRealShape());
    addExtentTasks(after, extents,
                   [](HostBuilder &part) { return part.loadField(InvocationField::Extents); });
    emitTasks(builder, model, symbols, after);
  }
  builder.CreateRet(builder.getInt32(TENON_OK));
  return builder.getFunction();
}

} // namespace tenon
