// A microcontroller computes a product with constant weights as a *stream*: it goes through the
// rows of the result once, in order, a few at a time. It gathers their windows into a little
// scratch, so padding is never stored, and it is soon done with each part of the input, so the
// result can be written over that. Layout, the schedule and the emitter agree here on what this
// takes.
#pragma once

#include "compiler/dialect/ScheduleOps.h"

namespace tenon {

/// Whether a product has several groups, each with one channel and one column.
bool isDepthwise(Operation *product);

/// The best of the target's micro-kernels that streams factors of these types; null if it has none.
MicroKernelAttr findStreamKernel(TargetAttr target, ElementType lhs, ElementType rhs,
                                 ElementType sums);

/// The columns in a panel of a depthwise filter.
int64_t getDepthwisePanel(MicroKernelAttr kernel);

/// What a streamed contraction of a kernel keeps in the scratch of its launch.
struct StreamScratch {
  StreamScratch(ContractOp op, MicroKernelAttr kernel, int64_t tileRows);

  /// The columns fall into *parts* that read different channels: the groups, or runs of a depthwise
  /// convolution's channels. A *block* of a part's columns is summed before its epilogue runs.
  int64_t parts, partColumns, blockColumns;
  /// The elements of the left-hand side that one row takes for a part, and the room for those.
  int64_t lineLength, linePitch;
  /// Whether windows are gathered into such *lines*, or else read where they lie.
  bool hasLines;
  /// In bytes. The sums of a block come first, and the rows as pairs of i16 last.
  int64_t linesOffset, pairsOffset, size;
};

} // namespace tenon
