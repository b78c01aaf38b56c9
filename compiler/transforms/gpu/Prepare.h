// The layout stage's last pass for a GPU, in place of those that serve a CPU's caches.
#pragma once

#include "compiler/dialect/Ops.h"

#include "mlir/Pass/Pass.h"

namespace tenon {

std::unique_ptr<mlir::Pass> createPrepareForGpu();

/// How far the indices of a shader run over `value`, whether that is stored or not.
Expr countIndexedElements(Value value);

} // namespace tenon
