// Finds the elementwise work that each tiled contraction applies to its result in registers.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon {

/// Maps each tiled contraction, and each map of its epilogue, to the last op of that epilogue: the
/// only one whose result is used outside it.
llvm::DenseMap<Operation *, Operation *> findEpilogues(mlir::Block &block);

} // namespace tenon
