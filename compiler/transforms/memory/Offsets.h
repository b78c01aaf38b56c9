// A memory plan as arithmetic: where each buffer starts, given the dimensions of a call.
#pragma once

#include "compiler/dialect/ScheduleOps.h"

namespace tenon {

/// Every expression here is short, however high buffers are stacked. That takes *levels*: heights
/// in the arena that a call works out first, in order, and that later expressions have as symbols.
struct Offsets {
  /// What a call works out before it has the memory of one arena.
  struct Measures {
    /// Its position among the arenas.
    unsigned number;
    Expr size;
    /// Its part of `levels`.
    unsigned firstLevel, endLevel;
    /// The different sizes of buffers that are not numbers, none of which may overflow.
    Shape dynamicSizes;
  };
  struct Start {
    unsigned arena;
    Expr bytes;
  };

  llvm::DenseMap<Operation *, Start> starts;
  /// By the size that each waits for; the workspace is under null.
  llvm::DenseMap<Operation *, Measures> arenas;
  /// Each level is the greatest of its expressions.
  std::vector<Shape> levels;
};

/// `function` has been planned.
Offsets findOffsets(FuncOp function);

/// The number of the level that `symbol` stands for, if it stands for one.
std::optional<unsigned> getLevelNumber(const Atom &symbol);

} // namespace tenon
