// The memory that a thread needs to run iterations of a parallel loop by itself.
#pragma once

#include "compiler/dialect/ScheduleOps.h"

#include "llvm/ADT/MapVector.h"

namespace tenon {

/// The buffers that only a parallel loop uses lie end to end there. Nested loops share one layout,
/// of which each uses its part.
struct Scratch {
  struct Start {
    /// Of the innermost parallel loop that has all of the buffer's users.
    unsigned depth;
    Expr bytes;
  };

  llvm::DenseMap<Value, Start> starts;
  /// For each outermost parallel loop.
  llvm::MapVector<Operation *, Expr> sizes;
  /// How deep such loops nest.
  unsigned depth = 0;

  Expr getSize(LoopOp loop) const;
};

/// `function` has been fused.
Scratch findScratch(FuncOp function);

/// The number of parallel loops around `op`.
unsigned getParallelDepth(Operation *op);

/// The innermost loop that has all users of `buffer` in its body, if any.
LoopOp findLoopAround(BufferOp buffer);

} // namespace tenon
