// The two functions of a tenon_function, which check a call's dimensions and launch its kernels.
#pragma once

#include "compiler/codegen/host/Steps.h"

namespace tenon {

llvm::Function *emitMeasure(llvm::Module &module, const Model &model, const Entry &entry);
/// Gives a function of the tenon_invocation and the symbols that checks `requirements`, heeding
/// overflow, and then takes the arena that waits for `size`, if there is one.
llvm::Function *emitReservation(llvm::Module &module, const Model &model,
                                ArrayRef<RequireOp> requirements, Operation *size);
llvm::Function *emitRun(llvm::Module &module, const Model &model, const Entry &entry,
                        const Globals &globals);

} // namespace tenon
