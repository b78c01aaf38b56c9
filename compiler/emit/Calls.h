// The two functions of a tenon_function, which check a call's dimensions and launch its kernels.
#pragma once

#include "compiler/emit/Model.h"

#include "llvm/IR/Module.h"

namespace tenon {

llvm::Function *emitMeasure(llvm::Module &module, const Model &model);
/// `weights` points to the bytes of `model.weights`.
llvm::Function *emitRun(llvm::Module &module, const Model &model, llvm::Constant *weights);

} // namespace tenon
