// A memory plan as arithmetic: where each buffer starts, given the dimensions of a call.
#pragma once

#include "compiler/dialect/ScheduleOps.h"

namespace tenon {

/// Every expression here is short, however high buffers are stacked. That takes *levels*: heights
/// in the arena that a call works out first, in order, and that later expressions have as symbols.
struct Offsets {
  /// In bytes.
  llvm::DenseMap<Operation *, Expr> starts;
  /// Of the whole arena.
  Expr size;
  /// Each level is the greatest of its expressions.
  std::vector<Shape> levels;
  /// The different sizes of buffers that are not numbers, none of which may overflow.
  Shape dynamicSizes;
};

/// `function` has been planned.
Offsets findOffsets(FuncOp function);

/// The number of the level that `symbol` stands for, if it stands for one.
std::optional<unsigned> getLevelNumber(const Atom &symbol);

} // namespace tenon
