// Fetches a tiled kernel's right-hand side ahead of its use. Packed weights come from memory just
// once, and the first tile to use a panel would stall on it.
#pragma once

#include "compiler/codegen/cpu/Products.h"
#include "compiler/dialect/Device.h"

namespace tenon {

class WeightPrefetcher {
public:
  WeightPrefetcher(LoopBuilder &loops, const MatrixSizes &sizes, const Tiling &tiling,
                   int64_t laneDepth)
      : loops(loops), sizes(sizes), tiling(tiling), laneDepth(laneDepth) {}

  /// Where a tile is.
  struct Position {
    /// The start of the whole right-hand side, and the tile's first column.
    Access matrix;
    Expr column;
    /// Which of the `tiles` of its block it is.
    Expr tile, tiles;
  };

  /// Chooses what a tile fetches. `vectors` are the first lanes of its right-hand side.
  void beginTile(ArrayRef<Access> vectors, ArrayRef<Loop> depth, const Position &position);
  /// Covers two steps of depth.
  void emit();

private:
  LoopBuilder &loops;
  const MatrixSizes &sizes;
  const Tiling &tiling;
  int64_t laneDepth;
  SmallVector<Access> lines;
};

} // namespace tenon
