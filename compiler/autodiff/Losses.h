// The losses that --loss attaches to a model's first output.
#pragma once

#include "compiler/autodiff/Differentiate.h"

namespace tenon::autodiff {

/// Adds an argument named "target" and a scalar result named "loss".
llvm::Error attachLoss(FuncOp function, Loss loss);

} // namespace tenon::autodiff
