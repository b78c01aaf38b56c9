// Bakes the parameters of a training checkpoint into a model's weights.
#pragma once

#include "compiler/dialect/Ops.h"

#include "llvm/Support/Error.h"

namespace tenon {

/// Parameters go to the weights of their names, and every one must find its weight. Of a file with
/// the parameters of several modules, `scope` picks those of one.
llvm::Error bakeCheckpoint(ModuleOp module, StringRef path, StringRef scope);

} // namespace tenon
