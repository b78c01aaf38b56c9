// What stands before and after the steps of a call: its checks, its symbols and its extents.
#include "compiler/emit/Calls.h"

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

} // namespace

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
          builder.emitRequirement(requirement, fault);

  for (auto [position, extent] : llvm::enumerate(getMeasuredExtents(model, entry))) {
    llvm::Value *value = builder.emit(extent);
    builder.CreateStore(value, builder.CreateConstGEP1_64(builder.getInt64Ty(), extents, position));
  }

  PortPlaces ports = entry.getPortPlaces();
  llvm::Value *size = builder.getInt64(0);
  llvm::DenseSet<llvm::Value *> ends;
  for (BufferOp buffer : function.getOps<BufferOp>())
    if (!ports.contains(buffer))
      if (llvm::Value *end = builder.emitEnd(buffer); ends.insert(end).second)
        size = builder.emitMax(size, end);
  builder.exitIf(builder.getOverflow(), [&] {
    builder.returnFault(fault, TENON_SHAPE_MISMATCH, mlir::UnknownLoc::get(function.getContext()),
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
  llvm::Value *symbols = builder.loadField(InvocationField::Dims);
  if (size_t dims = model.interface.dims.size() + model.interface.stateDims.size();
      model.symbols.size() > dims) {
    llvm::Value *extended =
        builder.CreateAlloca(llvm::ArrayType::get(builder.getInt64Ty(), model.symbols.size()));
    builder.CreateMemCpy(extended, llvm::Align(8), symbols, llvm::Align(8), dims * sizeof(int64_t));
    symbols = extended;
  }
  FuncOp function = entry.function;
  emitSteps(builder, function.front(), symbols, {model, globals, entry.getPortPlaces()});
  if (model.interface.hasSizes()) {
    Shape extents;
    for (const State &state : model.interface.states)
      llvm::append_range(extents, state.next.getRealShape());
    for (const Port &output : model.interface.outputs)
      llvm::append_range(extents, output.getRealShape());
    builder.setDims(symbols, /*isChecked=*/false);
    llvm::Value *cells = builder.loadField(InvocationField::Extents);
    for (auto [position, extent] : llvm::enumerate(extents))
      builder.CreateStore(builder.emit(extent),
                          builder.CreateConstGEP1_64(builder.getInt64Ty(), cells, position));
  }
  builder.CreateRet(builder.getInt32(TENON_OK));
  return builder.getFunction();
}

} // namespace tenon
