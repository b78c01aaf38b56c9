// The tiles of a block between them fetch the next columns, a little at each step. A tile that is
// alone in its block fetches ahead in its own panels instead.
#include "compiler/codegen/cpu/WeightPrefetcher.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace tenon {

static constexpr int64_t streamAheadBytes = 512;

void WeightPrefetcher::beginTile(ArrayRef<Access> vectors, ArrayRef<Loop> depth,
                                 const Position &position) {
  lines.clear();
  if (!tiling.prefetches || depth.empty())
    return;
  int64_t size = sizes.rhsBytes / laneDepth, line = cacheLineBytes / size;
  int64_t panel = vectors[0].address.getStride(depth.back().id).value_or(0).estimate();
  if (panel <= 0 || panel > line)
    return;
  int64_t lanes = tiling.lanes * laneDepth, width = tiling.vectors * lanes;
  int64_t expectedTiles = std::min(tiling.blockTiles, ceilDiv(sizes.rows, tiling.rows).estimate());
  if (expectedTiles < 2 || sizes.maxRows == 1) {
    for (auto [vector, access] : llvm::enumerate(vectors))
      for (int64_t offset = 0; vector * lanes % panel == 0 && offset < 2 * panel; offset += line)
        lines.push_back({access.slot, access.address + streamAheadBytes / size + offset});
    return;
  }
  Expr progress = position.tile;
  for (const Loop &loop : depth)
    progress = progress * loop.extent + loop.getIndex();
  // Panels follow each other, and a tile that ends inside one has touched all of it.
  Expr next = position.matrix.address +
              sizes.depth * (position.column * laneDepth + width + width % panel) +
              progress * ceilDiv(width, max(position.tiles, 1));
  for (int64_t offset = 0; offset * expectedTiles < 2 * width; offset += line)
    lines.push_back({position.matrix.slot, next + offset});
}

void WeightPrefetcher::emit() {
  for (const Access &line : lines)
    mlir::LLVM::Prefetch::create(loops.builder, loops.getPointer(line.slot, line.address),
                                 /*rw=*/0, /*hint=*/2, /*cache=*/1);
}

} // namespace tenon
