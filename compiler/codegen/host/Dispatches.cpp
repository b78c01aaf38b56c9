// The structures of tenon/device_abi.h. Those of a static model are constants.
#include "compiler/codegen/host/Dispatches.h"

#include "compiler/codegen/gpu/Shaders.h"
#include "compiler/codegen/model/InPlace.h"

#include "tenon/device_abi.h"

namespace tenon {
namespace {

/// The fields of tenon_dispatcher.
enum Method : uint8_t { Dispatch, Read, Reserve, Deliver, Confirm };

int64_t getRegion(unsigned arena) {
  return arena == 0 ? TENON_REGION_ARENA : TENON_REGION_LATE - int64_t(arena - 1);
}

/// In the entry block, so that a loop does not grow the stack.
llvm::Value *allocate(HostBuilder &builder, llvm::Type *type) {
  llvm::BasicBlock &entry = builder.getFunction()->getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
}

/// Points to a structure of `fields`.
llvm::Value *emitRecord(HostBuilder &builder, ArrayRef<llvm::Value *> fields) {
  auto *type = llvm::StructType::get(
      builder.getContext(), llvm::map_to_vector(fields, std::mem_fn(&llvm::Value::getType)));
  if (llvm::all_of(fields, llvm::IsaPred<llvm::Constant>))
    return createConstantData(
        *builder.getFunction()->getParent(),
        llvm::ConstantStruct::get(type, llvm::map_to_vector(fields, llvm::CastTo<llvm::Constant>)));
  llvm::Value *record = allocate(builder, type);
  for (auto [position, field] : llvm::enumerate(fields))
    builder.CreateStore(field, builder.CreateStructGEP(type, record, position));
  return record;
}

void callDispatcher(HostBuilder &builder, Method method, ArrayRef<llvm::Value *> arguments) {
  llvm::Type *pointer = builder.getPtrTy();
  auto *type = llvm::FunctionType::get(
      builder.getInt32Ty(), llvm::map_to_vector(arguments, std::mem_fn(&llvm::Value::getType)),
      /*isVarArg=*/false);
  llvm::Value *callee =
      builder.CreateLoad(pointer, builder.CreateConstGEP1_64(pointer, arguments[0], method));
  llvm::Value *status = builder.CreateCall(type, callee, arguments);
  builder.exitIf(builder.CreateIsNotNull(status), [&] { builder.CreateRet(status); });
}

/// How a message names it, and its bytes.
std::pair<std::string, int64_t> describeLargestWeight(const Model &model) {
  std::pair<std::string, int64_t> largest;
  for (const auto &entry : model.entries)
    entry.function->walk([&](ConstantOp constant) {
      int64_t bytes = byteCountOf(constant).getConstantTerm();
      if (bytes <= largest.second)
        return;
      std::string node = describeNode(constant.getLoc());
      largest = {constant.getWeight() ? ("weight \"" + *constant.getWeight() + "\"").str()
                 : node.empty()       ? "a weight"
                                      : "a weight of " + node,
                 bytes};
    });
  return largest;
}

} // namespace

Binding emitBinding(HostBuilder &builder, const Model &model, Value tensor, const PortPlace *port) {
  llvm::Value *size = builder.emit(gpu::getBoundBytes(tensor));
  if (port)
    return {builder.getInt64(port->position), builder.emit(port->offset), size};
  if (auto constant = tensor.getDefiningOp<ConstantOp>())
    return {builder.getInt64(TENON_REGION_WEIGHTS),
            builder.getInt64(model.weights.getOffset(constant)), size};
  auto buffer = tensor.getDefiningOp<BufferOp>();
  return {builder.getInt64(getRegion(model.getEntry(buffer).offsets.starts.at(buffer).arena)),
          builder.emitStart(buffer), size};
}

void emitDispatches(HostBuilder &builder, const Model &model, LaunchOp launch,
                    llvm::Value *dispatcher, llvm::function_ref<Binding(Value)> getBinding) {
  // Kernels go on after a fault, but a call that fails must leave the states as they were.
  if (mayRestartState(model, launch))
    callDispatcher(builder, Confirm, dispatcher);
  llvm::Value *node =
      createString(*builder.getFunction()->getParent(), describeNode(launch.getLoc()));
  for (DispatchAttr dispatch : launch.getDispatchesAttr().getAsRange<DispatchAttr>()) {
    SmallVector<llvm::Value *> bindings, parameters;
    for (int64_t operand : dispatch.getBindings().asArrayRef())
      llvm::append_range(bindings, getBinding(launch->getOperand(operand)));
    for (const Expr &parameter : dispatch.getParameters().getValue())
      parameters.push_back(builder.emit(parameter));
    SmallVector<llvm::Value *> fields{
        builder.getInt64(dispatch.getShader()), builder.emit(dispatch.getGroups().getValue()[0]),
        emitRecord(builder, bindings), emitRecord(builder, parameters), node};
    callDispatcher(builder, Dispatch, {dispatcher, emitRecord(builder, fields)});
  }
}

llvm::Value *emitDeviceRead(HostBuilder &builder, llvm::Value *dispatcher, const Binding &tensor,
                            llvm::Type *type) {
  llvm::Value *host = allocate(builder, type);
  callDispatcher(builder, Read,
                 {dispatcher, emitRecord(builder, tensor), builder.getInt64(0),
                  builder.getInt64(type->getIntegerBitWidth() / 8), host});
  return builder.CreateLoad(type, host);
}

void emitDeviceReservation(HostBuilder &builder, llvm::Value *dispatcher, Operation *size,
                           const Offsets::Measures &arena) {
  llvm::Value *largest = builder.getInt64(0);
  for (const Expr &bytes : arena.dynamicSizes)
    largest = builder.CreateBinaryIntrinsic(llvm::Intrinsic::smax, largest, builder.emit(bytes));
  callDispatcher(builder, Reserve,
                 {dispatcher, builder.getInt64(getRegion(arena.number)), builder.emit(arena.size),
                  largest,
                  createString(*builder.getFunction()->getParent(), describeNode(size->getLoc()))});
}

void emitDelivery(HostBuilder &builder, llvm::Value *dispatcher, const Binding &tensor,
                  const Expr &bytes, size_t position) {
  callDispatcher(
      builder, Deliver,
      {dispatcher, emitRecord(builder, tensor), builder.emit(bytes), builder.getInt64(position)});
}

llvm::Constant *emitDeviceProgram(llvm::Module &module, const Model &model) {
  auto *pointer = llvm::PointerType::get(module.getContext(), 0);
  if (!model.isOnGpu)
    return llvm::ConstantPointerNull::get(pointer);
  HostBuilder builder(module, model, "backend", pointer, {});
  builder.CreateRet(builder.CreateCall(module.getOrInsertFunction(
      ("tenon_" + stringifyDevice(getDevice(model.module)) + "_backend").str(), pointer)));

  gpu::Sources sources = gpu::printSources(model.module);
  SmallVector<llvm::Value *> kernels;
  bool usesDoubles = false;
  for (auto [function, source] : llvm::zip(gpu::getShaders(model.module), sources.kernels)) {
    ShaderAttr shader = gpu::getSignature(function);
    usesDoubles |= shader.getDoubles();
    kernels.push_back(llvm::ConstantStruct::getAnon(
        {createString(module, function.getName()), createString(module, source),
         builder.getInt32(shader.getWritable().size()), builder.getInt32(shader.getParameters()),
         builder.getInt32(shader.getIndexBits() / 8), builder.getInt32(shader.getThreads()),
         builder.getInt32(shader.getSharedBytes()), builder.getInt32(shader.getCanFault())}));
  }
  auto [weightName, weightSize] = describeLargestWeight(model);
  return cast<llvm::Constant>(
      emitRecord(builder, {builder.getFunction(), createString(module, sources.prelude),
                           emitRecord(builder, kernels), builder.getInt32(kernels.size()),
                           builder.getInt32(usesDoubles), createString(module, weightName),
                           builder.getInt64(weightSize)}));
}

} // namespace tenon
