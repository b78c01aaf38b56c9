// The ops that layout and fusion make: contractions in tiles, buffers, and launches of kernels.
#pragma once

#include "compiler/dialect/Ops.h"

#define GET_OP_CLASSES
#include "compiler/dialect/ScheduleOps.h.inc"

namespace tenon {

inline bool isWinogradTransform(Operation *op) {
  return isa<WinogradInputOp, WinogradOutputOp>(op);
}

/// Whether `value` is a view of keys or values that earlier calls have made: a state that has just
/// grown, or an argument of dynamic length. A pass over all of it costs as much as one query.
bool isCache(Value value);

/// The type of a kernel's argument `slot`; its results follow its arguments.
TensorType getSlotType(FuncOp kernel, unsigned slot);
Shape getSlotStrides(FuncOp kernel, unsigned slot);

/// An element in memory.
struct Access {
  unsigned slot;
  Expr address;
};

/// Where an element of a kernel's argument, or of a view of one, is.
Access getAccess(FuncOp kernel, const Element &element);

/// The op whose emitter a kernel has; null for one of plain loops.
inline Operation *findTiled(FuncOp kernel) {
  auto ops = kernel.getOps<Tiled>();
  return ops.empty() ? nullptr : (*ops.begin()).getOperation();
}

} // namespace tenon
