// What the tiles of codegen/cpu/NeonProducts.cpp cost, which the schedule and the emitter agree on.
#pragma once

#include "compiler/dialect/ScheduleOps.h"

namespace tenon {

class NeonTiles {
public:
  /// Nothing unless `op` is in a module for AArch64, and has a left-hand side of whole words.
  static std::optional<NeonTiles> find(ContractOp op, MicroKernelAttr kernel);

  int64_t countSums(int64_t rows, int64_t vectors) const;
  /// Whether there are the registers for such a tile, and the stack.
  bool fits(int64_t rows, int64_t vectors) const;
  /// Whether the totals over blocks of weights fit the registers too.
  bool holdsTotals(int64_t rows, int64_t vectors) const;
  /// The instructions for the vector units in one step of depth. `allRows` share the same columns.
  double countInstructions(int64_t rows, int64_t vectors, int64_t allRows) const;

private:
  NeonTiles(ContractOp op, MicroKernelAttr kernel);
  int64_t countRegisters(int64_t rows, int64_t vectors) const;

  Instruction form;
  EncodingAttr encoding;
  /// Whether a step has the 8 bytes of a column that a product of matrices takes.
  bool hasWideLanes;
  /// Whether the weights are of another type than the instruction takes.
  bool converts;
  bool hasZeroPoints, hasTable;
  /// Of a vector, if its columns are interleaved on the stack.
  int64_t stagedSteps;
};

} // namespace tenon
