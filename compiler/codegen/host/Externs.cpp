// Builds the structures of tenon/operator.h on the stack, from the frame of a launch.
#include "compiler/codegen/host/Externs.h"

#include "compiler/codegen/cpu/KernelFrame.h"
#include "compiler/dialect/Extern.h"
#include "compiler/dialect/IndexMaps.h"

#include "tenon/operator.h"

namespace tenon {
namespace {

/// The position of `error` in tenon_operator_call.
constexpr unsigned errorField = 6;

llvm::Value *getCell(HostBuilder &builder, llvm::Value *frame, unsigned cell) {
  return builder.CreateConstGEP1_64(builder.getInt64Ty(), frame, cell);
}

llvm::Value *makeStruct(HostBuilder &builder, ArrayRef<llvm::Value *> fields) {
  llvm::Value *whole = llvm::PoisonValue::get(llvm::StructType::get(
      builder.getContext(), llvm::map_to_vector(fields, std::mem_fn(&llvm::Value::getType))));
  for (auto [position, field] : llvm::enumerate(fields))
    whole = builder.CreateInsertValue(whole, field, unsigned(position));
  return whole;
}

/// A tenon_tensor.
llvm::Value *describeTensor(HostBuilder &builder, llvm::Value *data, TensorType type) {
  auto list = [&](ShapeRef exprs) {
    llvm::Value *all =
        llvm::Constant::getNullValue(llvm::ArrayType::get(builder.getInt64Ty(), TENON_MAX_RANK));
    for (auto [axis, expr] : llvm::enumerate(exprs))
      all = builder.CreateInsertValue(all, builder.emit(expr), unsigned(axis));
    return all;
  };
  return makeStruct(builder, {data, builder.getInt32(uint32_t(type.getElementType())),
                              builder.getInt32(type.getRank()), builder.getInt64(0),
                              list(type.getShape()), list(rowMajorStrides(type.getShape()))});
}

/// The address is read from data, which a loader binds at once. A shared library that lacks the
/// function then fails to load, where a plain call would end the process when it is first made.
llvm::Value *loadAddress(HostBuilder &builder, llvm::Module &module, llvm::FunctionType *type,
                         StringRef name) {
  auto *function = cast<llvm::Constant>(module.getOrInsertFunction(name, type).getCallee());
  return builder.CreateLoad(builder.getPtrTy(), createConstantData(module, function),
                            /*isVolatile=*/true);
}

/// `extern(invocation, frame)`, which all launches of a kernel share. It gives the C function's
/// status, and leaves the address of a reason in the frame.
llvm::Function *getCaller(llvm::Module &module, const Model &model, LaunchOp launch) {
  std::string name = "extern" + std::to_string(model.getKernelNumber(launch));
  if (llvm::Function *known = module.getFunction(model.interface.name + "." + name))
    return known;
  llvm::IRBuilder<> types(module.getContext());
  llvm::PointerType *pointer = types.getPtrTy();
  HostBuilder builder(module, model, name, types.getInt32Ty(), {pointer, pointer});
  // Its tensors would add up in the stack frame of the steps.
  builder.getFunction()->addFnAttr(llvm::Attribute::NoInline);
  llvm::Value *frame = builder.getArgument(1);
  builder.setDims(builder.CreateLoad(pointer, getCell(builder, frame, DimsCell)),
                  /*isChecked=*/false);

  FuncOp kernel = model.getKernel(launch);
  SmallVector<llvm::Value *> views;
  for (unsigned slot : llvm::seq<unsigned>(launch.getBuffers().size()))
    views.push_back(describeTensor(
        builder, builder.CreateLoad(pointer, getCell(builder, frame, FirstSlotCell + slot)),
        getSlotType(kernel, slot)));
  llvm::Type *viewType = views[0]->getType();
  llvm::Value *tensors = builder.CreateAlloca(llvm::ArrayType::get(viewType, views.size()));
  auto getTensor = [&](size_t slot) { return builder.CreateConstGEP1_64(viewType, tensors, slot); };
  for (auto [slot, view] : llvm::enumerate(views))
    builder.CreateStore(view, getTensor(slot));

  ExternOp op = findExtern(kernel);
  llvm::Value *fields = makeStruct(
      builder, {tensors, getTensor(op.getNumOperands()), getTensor(op.getInputs().size()),
                builder.getInt32(op.getInputs().size()), builder.getInt32(op.getNumResults()),
                builder.getInt32(op.getKeys().size()), llvm::ConstantPointerNull::get(pointer),
                builder.getArgument(0), builder.loadField(InvocationField::Launch)});
  llvm::Value *call = builder.CreateAlloca(fields->getType());
  builder.CreateStore(fields, call);
  auto *type = llvm::FunctionType::get(types.getInt32Ty(), {pointer}, /*isVarArg=*/false);
  llvm::Value *status =
      builder.CreateCall(type, loadAddress(builder, module, type, op.getFunction()), {call});

  if (model.hasDiagnostics) {
    llvm::Value *reason =
        builder.CreateLoad(pointer, builder.CreateStructGEP(fields->getType(), call, errorField));
    reason = builder.CreateSelect(builder.CreateIsNull(reason),
                                  createString(module, "it gave no reason"), reason);
    builder.CreateStore(builder.CreatePtrToInt(reason, types.getInt64Ty()),
                        getCell(builder, frame, FaultIndexCell));
  }
  builder.CreateRet(status);
  return builder.getFunction();
}

} // namespace

void emitExternCall(HostBuilder &builder, const Model &model, LaunchOp launch, llvm::Value *frame) {
  llvm::Value *status =
      builder.CreateCall(getCaller(*builder.getFunction()->getParent(), model, launch),
                         {builder.getArgument(0), frame});
  builder.exitIf(builder.CreateIsNotNull(status), [&] {
    llvm::Type *i64 = builder.getInt64Ty();
    llvm::Value *values[] = {builder.CreateSExt(status, i64), builder.getInt64(0),
                             builder.getInt64(0),
                             builder.CreateLoad(i64, getCell(builder, frame, FaultIndexCell))};
    builder.returnFault(
        builder.loadField(InvocationField::Fault), TENON_OPERATOR_FAILED, launch.getLoc(),
        findExtern(model.getKernel(launch)).getFunction().str() + " failed with status {0}: {3}",
        values);
  });
}

} // namespace tenon
