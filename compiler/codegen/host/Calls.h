// The two functions of a tenon_function, which check a call's dimensions and launch its kernels.
#pragma once

#include "compiler/codegen/host/Steps.h"

namespace tenon {

llvm::Function *emitMeasure(llvm::Module &module, const Model &model, const Entry &entry);
llvm::Function *emitRun(llvm::Module &module, const Model &model, const Entry &entry,
                        const Globals &globals);

} // namespace tenon
