// The intermediate buffers of a scheduled function: their sizes, lifetimes and planned places.
#pragma once

#include "compiler/dialect/ScheduleOps.h"

namespace tenon {

/// The value of every symbol that a plan for dynamic shapes is tuned for, and reported at.
constexpr int64_t assumedExtent = 128;

/// The bytes that a tensor takes up, which keep the next one aligned for the device of `user`.
Expr getAllocatedSize(TensorType type, Operation *user = nullptr);
inline Expr getAllocatedSize(BufferOp buffer) { return getAllocatedSize(buffer.getType(), buffer); }

/// Whether the buffer's place and size are both known at compile time.
inline bool isFixed(BufferOp buffer) {
  return buffer.getAbove().empty() && getAllocatedSize(buffer).isConstant();
}

struct Lifetime {
  BufferOp buffer;
  /// The launches, counted in order, that first and last touch it.
  int32_t first, last;
  /// At `assumedExtent`. The offset is valid once the function is planned.
  int64_t size, offset;
  /// The other buffers that are live at some same step, as positions in `Arena::buffers`.
  SmallVector<unsigned> conflicts;
};

struct Arena {
  explicit Arena(FuncOp function);

  /// In the order of their ops.
  std::vector<Lifetime> buffers;
  int64_t size = 0;
  /// The most bytes that are live at one step: no plan for this order of launches is smaller.
  int64_t lowerBound = 0;
};

} // namespace tenon
