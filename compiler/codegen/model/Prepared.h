// The work of a function that follows from the parameters alone, such as packing their transposes.
// A caller that brings memory for its results has it done once for each update, and not in each
// call. Without that memory the function runs as it was planned, so a plain training loop loses
// nothing.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon {

struct Model;

struct Prepared {
  /// The launches that a call skips once the memory is filled.
  llvm::DenseSet<Operation *> launches;
  /// The place in that memory of each buffer that they write and others read.
  llvm::DenseMap<Value, int64_t> offsets;
  int64_t size = 0;
};

/// `function` has been planned, and `parameters` are among its arguments.
Prepared findPrepared(const Model &model, FuncOp function, ValueRange parameters);

} // namespace tenon
