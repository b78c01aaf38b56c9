// The layout stage's last pass for a GPU, in place of those that serve a CPU's caches.
#pragma once

#include "mlir/Pass/Pass.h"

namespace tenon {

/// Refuses what the module's device lacks, and decides which contractions run in tiles.
std::unique_ptr<mlir::Pass> createPrepareForGpu();

} // namespace tenon
