// The two functions of a tenon_function, which check a call's dimensions and launch its kernels.
#pragma once

#include "compiler/emit/Model.h"

#include "llvm/IR/Module.h"

namespace tenon {

llvm::Function *emitMeasure(llvm::Module &module, const Model &model, const Entry &entry);

/// What the functions of a module share.
struct Globals {
  /// Points to the bytes of `Model::weights`.
  llvm::Constant *weights;
  /// Each kernel's address at [kernel][variant]; null with only one variant.
  llvm::Constant *kernelTable;
};

/// Declares the kernels that other objects hold, and gives `Globals::kernelTable`.
llvm::Constant *declareKernels(llvm::Module &module, const Model &model);
llvm::Function *emitRun(llvm::Module &module, const Model &model, const Entry &entry,
                        const Globals &globals);

} // namespace tenon
