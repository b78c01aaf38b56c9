// The outer loops of a tiled kernel: which tiles a thread's share has, and in what order.
#pragma once

#include "compiler/codegen/cpu/LoopBuilder.h"
#include "compiler/codegen/cpu/Tiling.h"

namespace tenon {

class TileGrid {
public:
  enum LoopId : uint8_t {
    BatchId,
    BlockId,
    ColumnTileId,
    RowTileId,
    RowId,
    FirstLaneId,
    FirstDepthId = firstReductionId,
  };

  /// The columns of one vector of a tile. It has an index over its lanes, from `FirstLaneId` on.
  struct Column {
    Expr first;
    /// Fewer than a whole vector's at the right edge, where they may also be dynamic.
    Expr count;
  };

  /// The tiles of rows that stay in the cache together: `count` of them from `first` on.
  struct Block {
    Expr first, count;
  };

  struct Visitor {
    /// Comes before the tiles down these columns.
    llvm::function_ref<void(ArrayRef<Column>)> beginColumns;
    /// The indices `BatchId` and `RowTileId` say where the tile is.
    llvm::function_ref<void(ArrayRef<Column>, const Block &)> emitTile;
  };

  /// With `arePlanes`, each block of rows goes through all the batches before the next does.
  TileGrid(LoopBuilder &loops, const MatrixSizes &sizes, const Tiling &tiling, bool arePlanes,
           Visitor visitor)
      : loops(loops), sizes(sizes), tiling(tiling), arePlanes(arePlanes), visitor(visitor) {}

  void emitShare();

private:
  /// A run of tiles, counted in the order of the loops from the start of the enclosing iteration.
  struct Run {
    Expr begin, end;
  };

  Expr getTileWidth() const { return int64_t(tiling.vectors) * tiling.lanes; }
  Expr capture(const Expr &value);
  Run getPart(const Run &run, const Expr &step, const Expr &length);
  void forEachPart(unsigned id, const Expr &count, const Expr &length, const Run &run,
                   llvm::function_ref<void(const Run &)> body);
  void emitBlock(const Run &run, const Block &block);
  void bindLanes(ArrayRef<Column> columns, unsigned position, LoopBuilder::Body body);

  LoopBuilder &loops;
  const MatrixSizes &sizes;
  const Tiling &tiling;
  bool arePlanes;
  Visitor visitor;
};

} // namespace tenon
