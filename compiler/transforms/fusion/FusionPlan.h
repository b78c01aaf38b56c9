// The outcome of fusion: which values are stored, and where. Every other value is computed inside
// the kernels that need it.
#pragma once

#include "compiler/dialect/IndexMaps.h"

namespace tenon {

/// A part of a buffer: the result of a tenon.buffer, a constant, or an argument.
struct Place {
  Value buffer;
  Layout layout;
};

struct FusionPlan {
  /// Each op whose result is here is the root of a kernel, or another root's companion.
  llvm::DenseMap<Value, Place> places;
  /// The operands of a stored concat, pad, copy or scatter that their own kernels write into it.
  llvm::DenseSet<mlir::OpOperand *> holes;
  /// For the root of a kernel, the earlier stored values that the kernel computes and stores too.
  llvm::DenseMap<Operation *, SmallVector<Value>> companions;
  /// Where an op that stands alone finds each of its operands.
  llvm::DenseMap<mlir::OpOperand *, Place> denseOperands;
  /// The buffer of each result of the function.
  SmallVector<Value> outputs;
};

/// Whether `op` is all of its kernel, and takes and gives dense tensors.
inline bool standsAlone(Operation *op) { return isa<ExternOp, Algorithm>(op); }
/// Whether kernels read `value` from memory that it has from the start.
bool isPreexisting(Value value);
/// Whether an op finds this operand's elements by their addresses, instead of computing them.
bool isAddressed(mlir::OpOperand &operand);

/// Adds buffers and copies to `function`, which has no dead ops. Unless `fuse` is set, only views
/// and sources go into the kernels of their users.
FusionPlan planFusion(FuncOp function, bool fuse);

} // namespace tenon
