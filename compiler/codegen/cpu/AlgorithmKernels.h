// The kernels of the ops that are algorithms. Each emits the body of a tenon_kernel function.
#pragma once

#include "compiler/codegen/cpu/LoopBuilder.h"

namespace tenon {

void emitSortKernel(LoopBuilder &loops, SortOp op, const Target &target);
void emitScanKernel(LoopBuilder &loops, ScanOp op, const Target &target);
void emitSuppressionKernel(LoopBuilder &loops, SuppressOp op, const Target &target);

} // namespace tenon
