// The kinds of CPU kernel. Each emits the body of a tenon_kernel function.
#pragma once

#include "compiler/codegen/cpu/LoopBuilder.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/target/Target.h"

namespace tenon {

/// Elementwise work, joins, gathers and reductions: loop nests over a scalar program.
void emitLoopKernel(LoopBuilder &loops, FuncOp kernel, const Target &target);

/// A matmul or convolution in register tiles, and its epilogue.
void emitTiledKernel(LoopBuilder &loops, ContractOp contraction, const Target &target);

/// A contraction that has a #tenon.stream, and its epilogue.
void emitStreamKernel(LoopBuilder &loops, ContractOp contraction, const Target &target);

/// A convolution that `hasNarrowGroups`, and its epilogue.
void emitSlidingKernel(LoopBuilder &loops, ContractOp contraction, const Target &target);

/// Whether such a convolution is a batch of gradients of a filter, as layout cuts those into
/// chunks.
bool isChunkedFilterGradient(ContractOp op);
/// The sliding kernel of such a batch.
void emitFilterKernel(LoopBuilder &loops, ContractOp contraction, TilesAttr tiles,
                      const Target &target);

/// One of the transforms around the matmul of Winograd's method, and its epilogue.
void emitWinogradKernel(LoopBuilder &loops, FuncOp kernel, Operation *transform,
                        const Target &target);

} // namespace tenon
