// The cost model of register tiles and cache blocks.
#pragma once

#include "compiler/codegen/Target.h"
#include "compiler/dialect/Ops.h"

namespace tenon {

/// A contraction seen as a product of matrices.
struct MatrixSizes {
  Expr rows, columns, depth;
  /// The elements of the left-hand side for each row: less than `depth` where windows overlap.
  Expr rowFootprint;
  ElementType type;
};

struct Tiling {
  /// A tile accumulates `rows` by `vectors` registers of `lanes` columns.
  unsigned rows, vectors, lanes;
  /// This many tiles down stay in the cache while every column passes by.
  int64_t blockTiles;
  /// Whether the right-hand side is too large to be in the cache already.
  bool prefetches;
};

Tiling chooseTiling(const MatrixSizes &sizes, const Target &target);

} // namespace tenon
