// The ways in which a CPU can take one step of a register tile.
#pragma once

#include "compiler/target/Target.h"

namespace tenon {

/// A list of #tenon.micro_kernel, the better ones first.
mlir::ArrayAttr listMicroKernels(mlir::MLIRContext *context, const Target &target);

} // namespace tenon
