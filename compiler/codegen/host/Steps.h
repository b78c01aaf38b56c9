// The code that takes the steps of a schedule: launches, branches, loops and checks.
#pragma once

#include "compiler/codegen/host/HostBuilder.h"

namespace tenon {

/// What the functions of a module share.
struct Globals {
  /// Points to the bytes of `Model::weights`.
  llvm::Constant *weights;
  /// Each kernel's address at [kernel][variant]; null with only one variant.
  llvm::Constant *kernelTable;
};

/// Declares the kernels that other objects hold, and gives `Globals::kernelTable`.
llvm::Constant *declareKernels(llvm::Module &module, const Model &model);

/// What the steps of one function share.
struct StepScope {
  const Model &model;
  const Globals &globals;
  const Entry &entry;
  PortPlaces ports;
};

/// Makes `caller`, whose first argument is the tenon_invocation, take the steps of `block`.
/// `symbols` points to the symbols' values.
void emitSteps(HostBuilder &caller, mlir::Block &block, llvm::Value *symbols,
               const StepScope &scope);

} // namespace tenon
