// Walks batches, blocks of rows, tiles of columns and tiles of rows, in that order.
#include "compiler/codegen/cpu/TileGrid.h"

namespace tenon {

Expr TileGrid::capture(const Expr &value) {
  return value.isConstant() ? value : loops.capture(loops.emit(value));
}

/// The part of `run` in step `step` of a loop whose steps have `length` tiles.
TileGrid::Run TileGrid::getPart(const Run &run, const Expr &step, const Expr &length) {
  Expr begin = capture(max(run.begin - step * length, 0));
  return {begin, capture(max(min(run.end - step * length, length), 0))};
}

/// Runs `body` for each of the `count` steps of a loop that `run` touches.
void TileGrid::forEachPart(unsigned id, const Expr &count, const Expr &length, const Run &run,
                           llvm::function_ref<void(const Run &)> body) {
  if (count == 1)
    return body(run);
  loops.loop(id, floorDiv(run.begin, length), ceilDiv(run.end, length),
             [&] { body(getPart(run, Expr::index(id, count), length)); });
}

/// A share is a run of tiles in the order of the loops. Threads thus divide the blocks of rows
/// first, as the kernels before and after do, and each finds its rows in its own cache.
void TileGrid::emitShare() {
  Expr batches = sizes.batches, rowTiles = ceilDiv(sizes.rows, tiling.rows);
  Expr columnTiles = ceilDiv(sizes.columns, getTileWidth());
  // Blocks are of even size, so that the last does not stream the columns for a few rows.
  Expr wanted = floorDiv(rowTiles, tiling.leastBlockTiles);
  wanted = provablyLessEqual(wanted, 1)
               ? 1
               : min(wanted, ceilDiv(loops.getShareCount(), arePlanes ? 1 : batches));
  Expr blocks = capture(max(max(ceilDiv(rowTiles, tiling.blockTiles), wanted), 1));
  Expr size = capture(ceilDiv(rowTiles, blocks)), first = Expr::index(BlockId, blocks) * size;
  auto emitBlocks = [&](const Run &run, const Expr &planes) {
    forEachPart(BlockId, blocks, size * planes * columnTiles, run, [&](const Run &inBlock) {
      Expr tiles = blocks == 1 ? size : capture(max(min(size, rowTiles - first), 0));
      forEachPart(BatchId, planes, tiles * columnTiles, inBlock,
                  [&](const Run &inPlane) { emitBlock(inPlane, {first, tiles}); });
    });
  };
  auto [begin, end] = loops.getShare(batches * rowTiles * columnTiles);
  if (arePlanes)
    return emitBlocks({begin, end}, batches);
  forEachPart(BatchId, batches, rowTiles * columnTiles, {begin, end},
              [&](const Run &inBatch) { emitBlocks(inBatch, 1); });
}

void TileGrid::emitBlock(const Run &run, const Block &block) {
  const Expr &tiles = block.count;
  auto emitColumns = [&](const Expr &first, const Expr &length, const Run &rows) {
    SmallVector<Column> columns;
    int64_t limit = length.getConstant().value_or(tiling.lanes);
    for (int64_t offset = 0; offset < limit; offset += tiling.lanes)
      columns.push_back({first + offset, min(length - offset, tiling.lanes)});
    bindLanes(columns, 0, [&] {
      visitor.beginColumns(columns);
      loops.loop(RowTileId, block.first + rows.begin, block.first + rows.end,
                 [&] { visitor.emitTile(columns, block); });
    });
  };
  Expr width = getTileWidth(), wholeTiles = floorDiv(sizes.columns, width);
  if (wholeTiles != 0)
    forEachPart(ColumnTileId, wholeTiles, tiles, {run.begin, min(run.end, wholeTiles * tiles)},
                [&](const Run &rows) {
                  emitColumns(Expr::index(ColumnTileId, wholeTiles) * width, width, rows);
                });

  Expr edge = wholeTiles * width, rest = sizes.columns - edge;
  loops.when({rest - 1, run.end - wholeTiles * tiles - 1}, [&] {
    Run rows = getPart(run, wholeTiles, tiles);
    if (rest.isConstant())
      return emitColumns(edge, rest, rows);
    Expr vectors = floorDiv(rest, tiling.lanes), last = rest - vectors * tiling.lanes;
    Expr offset = Expr::index(ColumnTileId, vectors) * tiling.lanes;
    loops.loop(ColumnTileId, 0, vectors, [&] { emitColumns(edge + offset, tiling.lanes, rows); });
    loops.when(last - 1, [&] { emitColumns(sizes.columns - last, last, rows); });
  });
}

/// Gives each vector of a tile an index over its lanes.
void TileGrid::bindLanes(ArrayRef<Column> columns, unsigned position, LoopBuilder::Body body) {
  if (position == columns.size())
    return body();
  loops.bindPartial(FirstLaneId + position, 0, columns[position].count, tiling.lanes,
                    [&] { bindLanes(columns, position + 1, body); });
}

} // namespace tenon
