// A call that is not profiled pays one untaken branch a step: the counting is out of line.
#include "compiler/codegen/host/Recording.h"

#include "compiler/codegen/model/Work.h"

#include "llvm/IR/MDBuilder.h"

namespace tenon {

/// `record(recorder, step, symbols)`, which all launches of a kernel share.
static llvm::Function *getRecordFunction(llvm::Module &module, const Model &model,
                                         LaunchOp launch) {
  std::string name = "record" + std::to_string(model.getKernelNumber(launch));
  if (llvm::Function *known = module.getFunction(model.interface.name + "." + name))
    return known;
  llvm::IRBuilder<> types(module.getContext());
  llvm::Type *pointer = types.getPtrTy(), *i32 = types.getInt32Ty(), *i64 = types.getInt64Ty();
  HostBuilder builder(module, model, name, types.getVoidTy(), {pointer, i32, pointer});
  builder.setDims(builder.getArgument(2), /*isChecked=*/false);
  Work work = countWork(model.getKernel(launch));
  llvm::Value *recorder = builder.getArgument(0);
  llvm::Value *arguments[] = {recorder, builder.getArgument(1), builder.emit(work.flops),
                              builder.emit(work.bytes)};
  auto *type = llvm::FunctionType::get(types.getVoidTy(), {pointer, i32, i64, i64}, false);
  builder.CreateCall(type, builder.CreateLoad(pointer, recorder), arguments)->setTailCall();
  builder.CreateRetVoid();
  builder.getFunction()->addFnAttr(llvm::Attribute::OptimizeForSize);
  return builder.getFunction();
}

void emitRecording(HostBuilder &builder, const Model &model, LaunchOp launch, llvm::Value *recorder,
                   llvm::Value *symbols) {
  if (!model.hasDiagnostics)
    return;
  llvm::LLVMContext &context = builder.getContext();
  llvm::Function *function = builder.getFunction();
  auto *record = llvm::BasicBlock::Create(context, "", function);
  auto *after = llvm::BasicBlock::Create(context, "", function);
  builder.CreateCondBr(builder.CreateIsNotNull(recorder), record, after,
                       llvm::MDBuilder(context).createUnlikelyBranchWeights());
  builder.SetInsertPoint(record);
  builder.CreateCall(getRecordFunction(*function->getParent(), model, launch),
                     {recorder, builder.getInt32(model.getStepNumber(launch)), symbols});
  builder.CreateBr(after);
  builder.SetInsertPoint(after);
}

} // namespace tenon
