// Brings a model into the form whose gradient can be derived, or says why it has none.
#pragma once

#include "compiler/dialect/Ops.h"

#include "llvm/Support/Error.h"

namespace tenon::autodiff {

/// A loop that may end early idles through the rest of its count instead. State, sizes and loops
/// without a count are refused: the backward function knows only the dimensions of its call.
llvm::Error prepareForGradient(FuncOp function);

} // namespace tenon::autodiff
