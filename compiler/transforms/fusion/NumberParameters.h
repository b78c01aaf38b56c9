// Lets kernels that differ only in where they slice, or in a number that they write, be one kernel.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon::fusion {

/// Puts parameters, whose names start with `prefix`, in place of those numbers in `kernel` that its
/// loops do not depend on. Gives their values for its launch.
SmallVector<mlir::NamedAttribute> replaceNumbers(FuncOp kernel, StringRef prefix);

} // namespace tenon::fusion
