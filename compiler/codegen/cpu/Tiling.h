// The cost model of register tiles and cache blocks.
#pragma once

#include "compiler/codegen/Target.h"
#include "compiler/dialect/Ops.h"

namespace tenon {

/// A contraction seen as a product of matrices.
struct MatrixSizes {
  Expr batches, rows, columns, depth;
  /// The steps of the left-hand side for each row: less than `depth` where windows overlap.
  Expr rowFootprint;
  /// Of the sums.
  ElementType type;
  /// The bytes of one row, and of one column, for each step of depth.
  int64_t lhsBytes, rhsBytes;
  /// The registers that a step needs beside its sums and its right-hand side.
  unsigned spareRegisters;
  unsigned maxRows = 8, maxVectors = 12;
};

struct Tiling {
  /// A tile accumulates `rows` by `vectors` registers of `lanes` columns.
  unsigned rows, vectors, lanes;
  /// This many tiles down stay in the cache while every column passes by.
  int64_t blockTiles;
  /// Threads get blocks of their own as long as those have this many tiles.
  int64_t leastBlockTiles;
  /// Whether the right-hand side is too large to be in the cache already.
  bool prefetches;
};

Tiling chooseTiling(const MatrixSizes &sizes, const Target &target);

} // namespace tenon
