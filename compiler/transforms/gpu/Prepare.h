// The layout stage's last pass for a GPU, in place of those that serve a CPU's caches.
#pragma once

#include "mlir/Pass/Pass.h"

namespace tenon {

std::unique_ptr<mlir::Pass> createPrepareForGpu();

} // namespace tenon
