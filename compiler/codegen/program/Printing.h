// The printed form of a kernel's scalar program.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon {

/// Each piece of each result, as loops around one line for each node. Of a kernel with tiles, that
/// is the epilogue.
void printProgram(FuncOp kernel, llvm::raw_ostream &stream);

} // namespace tenon
