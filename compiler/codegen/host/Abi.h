// Everything in an object but its kernels: weights, the descriptor and the typed entry points.
#pragma once

#include "compiler/codegen/model/Model.h"

#include "llvm/IR/Module.h"

namespace tenon {

/// `weightsPath` is a file that holds `model.weights` by the time `module` is assembled. `module`
/// has its triple and data layout, and may hold some of the kernels.
void emitAbi(llvm::Module &module, const Model &model, StringRef weightsPath);

} // namespace tenon
