// A second body for a loop kernel whose rows have a dynamic length, for when they turn out to be a
// few elements long. A vector then holds several whole rows, as it would if the length were static.
#pragma once

#include "compiler/codegen/cpu/LoopBuilder.h"

namespace tenon {

/// Emits that body and `emitGeneral`, and a test at run time between them. Most kernels have no use
/// for it, and get `emitGeneral` alone.
void emitPackedRowsOr(LoopBuilder &loops, FuncOp kernel, const Target &target,
                      LoopBuilder::Body emitGeneral);

} // namespace tenon
