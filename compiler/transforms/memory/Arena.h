// The intermediate buffers of a scheduled function: their sizes, lifetimes and planned places.
#pragma once

#include "compiler/dialect/ScheduleOps.h"

#include "llvm/ADT/MapVector.h"

namespace tenon {

/// The bytes that a tensor takes up, which keep the next one aligned for the device of `user`.
Expr getAllocatedSize(TensorType type, Operation *user = nullptr);
inline Expr getAllocatedSize(BufferOp buffer) { return getAllocatedSize(buffer.getType(), buffer); }

/// Whether the buffer's place and size are both known at compile time.
inline bool isFixed(BufferOp buffer) {
  return buffer.getAbove().empty() && getAllocatedSize(buffer).isConstant();
}

/// The buffers of `function` that its caller does not bring, in order, under the size without a
/// limit that each waits for. The first arena is the workspace, whose buffers wait for none.
using Arenas = llvm::MapVector<Operation *, SmallVector<BufferOp>>;
Arenas divideIntoArenas(FuncOp function);

struct Lifetime {
  BufferOp buffer;
  /// The launches, counted in order, that first and last touch it; -1 if none does.
  int32_t first, last;
  /// At the usual dimensions, and cut down to where the sum of all sizes cannot overflow.
  int64_t size;
  /// Valid once the function is planned.
  int64_t offset;
  /// The buffer that its first launch may write over, if it starts `lead` bytes lower.
  std::optional<unsigned> overwrites;
  int64_t lead = 0;
};

struct Arena {
  Arena(FuncOp function, ArrayRef<BufferOp> ops);

  /// In the order of their ops.
  std::vector<Lifetime> buffers;
  /// The positions of those that are touched at all, by their first steps.
  std::vector<unsigned> byBirth;
  int64_t size = 0;
  /// The most bytes that are live at one step: no plan for this order of launches is smaller.
  int64_t lowerBound = 0;
  /// Whether any buffer `overwrites` another. All sizes are then static.
  bool hasOverlaps = false;
};

} // namespace tenon
