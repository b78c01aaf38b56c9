// The cost models that choose how a contraction in a kernel is cut up.
#pragma once

#include "compiler/dialect/Contract.h"

namespace tenon {

/// The #tenon.tiles of one variant; none if it has no micro-kernel for the operands.
SmallVector<mlir::Attribute> chooseTiles(const Matrices &matrices, CpuAttr cpu, CachesAttr caches);

/// A #tenon.workgroup for each size that may differ, from the smallest.
SmallVector<mlir::Attribute> chooseWorkgroups(const Matrices &matrices, GpuAttr gpu);

} // namespace tenon
