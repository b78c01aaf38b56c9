// Calls the C functions of the user's own operators, from the libraries that this process has
// loaded.
#pragma once

#include "compiler/reference/Evaluator.h"

namespace tenon {

/// Lets the evaluator, and the models that are loaded later, find the library's functions.
llvm::Error loadExterns(StringRef path);

/// Says that no library has `function`, and what to do.
llvm::Error makeMissingExternError(StringRef function);

/// Fails unless the libraries have every function that `module` calls.
llvm::Error checkExternsAreLoaded(ModuleOp module);

llvm::Expected<SmallVector<HostTensor>> evaluateExtern(ExternOp op, ArrayRef<HostTensor> operands,
                                                       const DimValues &dims);

} // namespace tenon
