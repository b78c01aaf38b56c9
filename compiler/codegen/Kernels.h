// Code generation: a kernel of graph ops becomes loops over vectors for one CPU.
#pragma once

#include "compiler/dialect/Ops.h"
#include "compiler/target/Target.h"

namespace tenon {

/// Adds to `module` an llvm.func called `name` with the signature of tenon_kernel; its frame is
/// laid out as in cpu/KernelFrame.h. `dims` orders the symbols. `kernel` is only read,
/// so threads may share it.
void emitKernel(ModuleOp module, StringRef name, FuncOp kernel, ArrayRef<std::string> dims,
                const Target &target);

/// Roughly how many cycles one thread takes, which decides how many are worth waking.
Expr estimateCycles(FuncOp kernel);

/// Roughly into how many shares its work divides.
Expr countShares(FuncOp kernel);

/// Whether the kernel can stop a call with a fault.
inline bool canFault(FuncOp kernel) {
  return !kernel.getOps<GatherOp>().empty() || !kernel.getOps<ScatterOp>().empty() ||
         !kernel.getOps<ExternOp>().empty();
}

} // namespace tenon
