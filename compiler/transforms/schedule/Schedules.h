// The cost models that choose how a contraction in a kernel is cut up.
#pragma once

#include "compiler/dialect/Contract.h"

namespace tenon {

/// The one that most of a contraction's tiles take on this CPU, or null.
MicroKernelAttr chooseMicroKernel(const Matrices &matrices, CpuAttr cpu, CachesAttr caches);

/// The #tenon.tiles of one variant; none if it has no micro-kernel for the operands.
SmallVector<mlir::Attribute> chooseTiles(const Matrices &matrices, CpuAttr cpu, CachesAttr caches);

/// Of the maps in the kernel of `op`, in the units of Functions.def. A gather costs more than any.
unsigned getEpilogueCost(ContractOp op);

/// The one tile of a streamed contraction.
TilesAttr chooseStreamTiles(ContractOp op, CpuAttr cpu, MicroKernelAttr kernel);
/// Gives the launch of a scheduled stream its scratch, and its overlap if it can have one.
void equipStream(LaunchOp launch, ContractOp op);

/// A #tenon.workgroup for each size that may differ, from the smallest.
SmallVector<mlir::Attribute> chooseWorkgroups(const Matrices &matrices, GpuAttr gpu);

} // namespace tenon
