// The ops of a scheduled model: buffers, and launches of kernels that read and write them.
#pragma once

#include "compiler/dialect/Ops.h"

#define GET_OP_CLASSES
#include "compiler/dialect/ScheduleOps.h.inc"

namespace tenon {

/// The attribute that lays out an argument or a result of a kernel; see tenon.launch.
constexpr llvm::StringLiteral stridesAttribute = "tenon.strides";

inline bool isWinogradTransform(Operation *op) {
  return isa<WinogradInputOp, WinogradOutputOp>(op);
}

/// The type of a kernel's argument `slot`; its results follow its arguments.
TensorType getSlotType(FuncOp kernel, unsigned slot);
Shape getSlotStrides(FuncOp kernel, unsigned slot);

} // namespace tenon
