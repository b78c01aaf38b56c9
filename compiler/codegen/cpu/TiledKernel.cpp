// The one emitter of contractions on a CPU. It follows the #tenon.tiles of its variant:
//
//   for each batch, block of rows, tile of columns, block of depth:
//     stage the right-hand side, unless it is in panels
//     for each tile of rows in the block:
//       for each step of depth: accumulators += broadcast(lhs) * rhs
//       after the last block of depth, store epilogue(accumulators)
#include "compiler/codegen/ScalarFunctions.h"
#include "compiler/codegen/cpu/Blocks.h"
#include "compiler/codegen/cpu/Emitters.h"
#include "compiler/codegen/cpu/NeonProducts.h"
#include "compiler/codegen/cpu/Staging.h"
#include "compiler/codegen/program/Lowering.h"
#include "compiler/target/NeonTiles.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace tenon {
namespace {

using Values = LoopBuilder::Values;

enum LoopId : uint8_t {
  BatchId,
  BlockId,
  ColumnTileId,
  RowTileId,
  RowId,
  FirstLaneId,
  FirstDepthId = firstReductionId,
  DepthBlockId = firstGatherId - 2,
};

constexpr int64_t streamAheadBytes = 512, stridedAheadSteps = 16;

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

/// A run of tiles, counted in the order of the loops from the start of the enclosing iteration.
struct Run {
  Expr begin, end;
};

class TileEmitter {
public:
  TileEmitter(LoopBuilder &loops, const Matrices &matrices, TilesAttr tiles, const Target &target)
      : loops(loops), builder(loops.builder), matrices(matrices), contraction(matrices.contraction),
        kernel(contraction->getParentOfType<FuncOp>()), tiles(tiles), target(target),
        nodes(loops, target), products(loops, nodes, contraction, tiles.getKernel(), target),
        type(elementTypeOf(contraction)), lanes(products.lanes),
        depthExtents(contraction.getLaneSteps()),
        rowTiles(ceilDiv(matrices.rows, tiles.getRows())) {
    if (contraction.getEncoding().getRun())
      shortSums.emplace(loops, products, matrices, tiles, target);
    if (contraction.getScales())
      codes.emplace(loops, nodes, products, contraction, tiles, target);
    else if (NeonTiles::find(contraction, tiles.getKernel()))
      neon.emplace(loops, nodes.memory, products, contraction, tiles.getKernel());
    int64_t tileBytes = tiles.getRows() * tiles.getVectors() * target.vectorBytes;
    if (tiles.getLoopedEpilogue())
      spill = loops.allocate(tileBytes);
    if (tiles.getDepthBlock())
      partialSums = loops.allocate(tiles.getBlockTiles() * tileBytes);
    if (tiles.getDepthBlock() && !contraction.getEncoding().getPanel())
      stager.emplace(loops, products, matrices, tiles, target);
  }

  /// Runs unless `condition` is negative.
  void emit(const Expr &condition) {
    loops.when(
        {elementCountOf(contraction) - 1, condition}, [&] { emitShare(); }, /*isBarrier=*/true);
  }

private:
  //===--- Which tiles a thread's share has, and in what order ---===//

  Expr getTileWidth() const { return tiles.getVectors() * lanes; }

  Expr capture(const Expr &value) {
    return value.isConstant() ? value : loops.capture(loops.emit(value));
  }

  /// The part of `run` in step `step` of a loop whose steps have `length` tiles.
  Run getPart(const Run &run, const Expr &step, const Expr &length) {
    Expr begin = capture(max(run.begin - step * length, 0));
    return {begin, capture(max(min(run.end - step * length, length), 0))};
  }

  /// Runs `body` for each of the `count` steps of a loop that `run` touches.
  void forEachPart(unsigned id, const Expr &count, const Expr &length, const Run &run,
                   llvm::function_ref<void(const Run &)> body) {
    if (count == 1)
      return body(run);
    loops.loop(id, floorDiv(run.begin, length), ceilDiv(run.end, length),
               [&] { body(getPart(run, Expr::index(id, count), length)); });
  }

  /// A share is a run of tiles in the order of the loops. Threads thus divide the blocks of rows
  /// first, as the kernels before and after do, and each finds its rows in its own cache.
  void emitShare() {
    Expr batches = matrices.batches;
    Expr columnTiles = ceilDiv(matrices.columns, getTileWidth());
    // Blocks are of even size, so that the last does not stream the columns for a few rows.
    Expr wanted = floorDiv(rowTiles, tiles.getLeastBlockTiles());
    wanted = provablyLessEqual(wanted, 1)
                 ? 1
                 : min(wanted, ceilDiv(loops.getShareCount(), tiles.getPlanes() ? 1 : batches));
    Expr blocks = capture(max(max(ceilDiv(rowTiles, tiles.getBlockTiles()), wanted), 1));
    Expr size = capture(ceilDiv(rowTiles, blocks)), first = Expr::index(BlockId, blocks) * size;
    auto emitBlocks = [&](const Run &run, const Expr &planes) {
      forEachPart(BlockId, blocks, size * planes * columnTiles, run, [&](const Run &inBlock) {
        Expr count = blocks == 1 ? size : capture(max(min(size, rowTiles - first), 0));
        forEachPart(BatchId, planes, count * columnTiles, inBlock,
                    [&](const Run &inPlane) { emitBlock(inPlane, {first, count}); });
      });
    };
    auto [begin, end] = loops.getShare(batches * rowTiles * columnTiles);
    if (tiles.getPlanes())
      return emitBlocks({begin, end}, batches);
    forEachPart(BatchId, batches, rowTiles * columnTiles, {begin, end},
                [&](const Run &inBatch) { emitBlocks(inBatch, 1); });
  }

  void emitBlock(const Run &run, const Block &block) {
    const Expr &count = block.count;
    auto emitColumns = [&](const Expr &first, const Expr &length, const Run &rows) {
      SmallVector<Column> columns;
      int64_t limit = length.getConstant().value_or(lanes);
      for (int64_t offset = 0; offset < limit; offset += lanes)
        columns.push_back({first + offset, min(length - offset, lanes)});
      bindLanes(columns, 0, [&] {
        if (shortSums)
          shortSums->beginColumns(getColumnStarts(columns));
        if (neon)
          neon->beginColumns(getColumnStarts(columns), tiles.getVectors());
        auto emitRows = [&] {
          Expr firstTile = block.first + rows.begin;
          if (partialSums)
            measureDepthBlock();
          Stager::Part part{Expr::index(BatchId, matrices.batches), first, length, blockStart,
                            blockSteps};
          if (stager)
            stager->fill(part, llvm::map_to_vector(llvm::seq(columns.size()), [&](unsigned vector) {
                           return columns[vector].first + getLane(columns, vector);
                         }));
          loops.loop(RowTileId, firstTile, block.first + rows.end, [&] {
            if (stager)
              stager->prefetchNext(part, Expr::index(RowTileId, rowTiles) - firstTile,
                                   rows.end - rows.begin);
            emitTile(columns, block);
          });
        };
        partialSums ? loops.loop(DepthBlockId, 0, countDepthBlocks(), emitRows) : emitRows();
      });
    };
    Expr width = getTileWidth(), wholeTiles = floorDiv(matrices.columns, width);
    if (wholeTiles != 0)
      forEachPart(ColumnTileId, wholeTiles, count, {run.begin, min(run.end, wholeTiles * count)},
                  [&](const Run &rows) {
                    emitColumns(Expr::index(ColumnTileId, wholeTiles) * width, width, rows);
                  });

    Expr edge = wholeTiles * width, rest = matrices.columns - edge;
    loops.when({rest - 1, run.end - wholeTiles * count - 1}, [&] {
      Run rows = getPart(run, wholeTiles, count);
      if (rest.isConstant())
        return emitColumns(edge, rest, rows);
      Expr vectors = floorDiv(rest, lanes), last = rest - vectors * lanes;
      Expr offset = Expr::index(ColumnTileId, vectors) * lanes;
      loops.loop(ColumnTileId, 0, vectors, [&] { emitColumns(edge + offset, lanes, rows); });
      loops.when(last - 1, [&] { emitColumns(matrices.columns - last, last, rows); });
    });
  }

  /// Gives each vector of a tile an index over its lanes.
  void bindLanes(ArrayRef<Column> columns, unsigned position, LoopBuilder::Body body) {
    if (position == columns.size())
      return body();
    loops.bindPartial(FirstLaneId + position, 0, columns[position].count, lanes,
                      [&] { bindLanes(columns, position + 1, body); });
  }

  //===--- Where its elements are ---===//

  unsigned getLaneCount(const Column &column) const {
    return column.count.getConstant().value_or(lanes);
  }

  Expr getLane(ArrayRef<Column> columns, unsigned vector) const {
    return Expr::index(FirstLaneId + vector, getLaneCount(columns[vector]));
  }

  /// The coordinates in the result of one vector. Rows past the last repeat it, which costs less
  /// than code for short tiles would.
  Shape getIndex(const Expr &rowInTile, ArrayRef<Column> columns, unsigned vector) const {
    return matrices.getIndex(
        Expr::index(BatchId, matrices.batches),
        min(Expr::index(RowTileId, rowTiles) * tiles.getRows() + rowInTile, matrices.rows - 1),
        columns[vector].first + getLane(columns, vector));
  }

  /// The factors at element `inLane` of a step of depth.
  std::array<Access, 2> getFactors(ShapeRef index, int64_t inLane = 0) {
    Shape step = makeIndices(depthExtents, FirstDepthId);
    Expr &along = step[contraction.getLaneAxis()];
    along = along * products.laneDepth + inLane;
    return matrices.getFactors(index, step);
  }

  /// Where the right-hand side of each vector begins.
  SmallVector<Access> getColumnStarts(ArrayRef<Column> columns) {
    Substitution toStart;
    for (unsigned position : llvm::seq(depthExtents.size()))
      toStart[FirstDepthId + position] = 0;
    SmallVector<Access> starts;
    for (unsigned vector : llvm::seq(columns.size())) {
      toStart[FirstLaneId + vector] = 0;
      Access access = getFactors(getIndex(0, columns, vector))[1];
      starts.push_back({access.slot, substitute(access.address, toStart)});
    }
    return starts;
  }

  Factors getTileFactors(ArrayRef<Column> columns) {
    Factors factors;
    // The left-hand side depends on a column only through its group, which the first one shows.
    for (int64_t row : llvm::seq(tiles.getRows()))
      for (int64_t inLane : llvm::seq(products.laneDepth))
        factors.lhs.push_back(getFactors(getIndex(row, Column{0, 1}, 0), inLane)[0]);
    for (unsigned vector : llvm::seq(columns.size()))
      factors.rhs.push_back(getFactors(getIndex(0, columns, vector))[1]);

    for (auto [position, extent] : llvm::enumerate(depthExtents))
      if (extent != 1)
        factors.depth.push_back({unsigned(FirstDepthId + position), extent});
    Shape addresses;
    for (const Access &access : llvm::concat<Access>(factors.lhs, factors.rhs))
      addresses.push_back(access.address);
    Substitution collapse = collapseLoops(factors.depth, addresses);
    for (Access &access : llvm::concat<Access>(factors.lhs, factors.rhs))
      access.address = substitute(access.address, collapse);
    return factors;
  }

  /// The same factors over `count` steps of the outermost loop, from `first` on.
  static Factors narrow(Factors factors, const Expr &first, const Expr &count) {
    if (factors.depth.empty())
      return factors;
    Loop &loop = factors.depth.front();
    loop.extent = count;
    for (Access &access : llvm::concat<Access>(factors.lhs, factors.rhs))
      access.address = substitute(access.address, {{loop.id, loop.getIndex() + first}});
    return factors;
  }

  //===--- One tile ---===//

  void emitTile(ArrayRef<Column> columns, const Block &block) {
    if (codes)
      return emitCodedTile(columns);
    Factors factors = getTileFactors(columns);
    if (partialSums)
      return emitDepthBlock(factors, columns, block);
    choosePrefetches(factors, columns, block);
    if (tiles.getClaims())
      claimResults(columns);
    Values sums = shortSums && shortSums->hasRuns()
                      ? shortSums->emitRuns(factors, [&] { prefetch(); })
                      : emitDepth(factors);
    emitEpilogue(columns, shortSums ? shortSums->addSpilledSteps(factors, sums) : sums);
  }

  /// Narrow vectors at the edge accumulate at full width, and so share the broadcasts.
  Values getZeros(const Factors &factors) {
    return Values(tiles.getRows() * factors.rhs.size(),
                  nodes.getIdentity(Function::Add, type, lanes));
  }

  Values emitDepth(const Factors &factors) {
    Values zeros = getZeros(factors);
    if (neon)
      return emitNeonDepth(factors, zeros);
    if (factors.depth.empty())
      return products.emitStep(factors, Substitution(), zeros);
    const Loop &inner = factors.depth.back();
    int64_t unroll = exactDiv(inner.extent, 2) ? 2 : 1;
    auto emitSteps = [&](ValueRange carried) {
      Values updated(carried);
      prefetch();
      for (int64_t step : llvm::seq(unroll))
        updated = products.emitStep(factors, {{inner.id, inner.getIndex() + step}}, updated);
      return updated;
    };
    return sumOverDepth(factors, unroll, zeros, emitSteps);
  }

  Values emitNeonDepth(const Factors &factors, ValueRange zeros) {
    int64_t unroll = neon->chooseUnroll(factors), vectors = std::ssize(factors.rhs);
    auto emitSteps = [&](ValueRange carried) {
      for (int64_t step = 0; step < unroll && !prefetches.empty(); step += 2)
        prefetch({{factors.depth.back().id, factors.depth.back().getIndex() + step}});
      return neon->emitSteps(factors, unroll, carried);
    };
    return neon->collect(sumOverDepth(factors, unroll, neon->arrange(zeros, vectors), emitSteps),
                         tiles.getRows(), vectors);
  }

  Values sumOverDepth(const Factors &factors, int64_t unroll, ValueRange zeros,
                      llvm::function_ref<Values(ValueRange)> emitSteps) {
    return isFloat(type) && !(partialSums && tiles.getDepthBlock() <= sumBlockDepth)
               ? loops.sumInBlocks(factors.depth, unroll, sumBlockDepth / unroll, zeros, emitSteps)
               : loops.nest(factors.depth, unroll, zeros, emitSteps);
  }

  void emitCodedTile(ArrayRef<Column> columns) {
    if (tiles.getClaims())
      claimResults(columns);
    auto rows = llvm::map_to_vector(llvm::seq(tiles.getRows()),
                                    [&](int64_t row) { return getIndex(row, Column{0, 1}, 0); });
    emitEpilogue(columns,
                 codes->emit(rows, llvm::map_to_vector(columns, std::mem_fn(&Column::first))));
  }

  Expr countDepthBlocks() const {
    return max(ceilDiv(depthExtents.front(), tiles.getDepthBlock()), 1);
  }

  void measureDepthBlock() {
    blockStart = Expr::keptIndex(DepthBlockId, countDepthBlocks()) * tiles.getDepthBlock();
    int64_t unit = neon ? 4 : 2;
    while (!exactDiv(depthExtents.front(), unit) || tiles.getDepthBlock() % unit != 0)
      unit /= 2;
    Expr left = min(depthExtents.front() - blockStart, tiles.getDepthBlock());
    blockSteps = countDepthBlocks() == 1 ? depthExtents.front()
                 : exactDiv(depthExtents.front(), tiles.getDepthBlock())
                     ? tiles.getDepthBlock()
                     : capture(floorDiv(left, unit)) * unit;
  }

  /// The sums of a block's tiles wait on the stack for the next block of depth.
  void emitDepthBlock(const Factors &factors, ArrayRef<Column> columns, const Block &block) {
    Expr number = Expr::keptIndex(DepthBlockId, countDepthBlocks());
    Factors part = narrow(factors, blockStart, blockSteps);
    if (stager) {
      Expr step = part.depth.empty() ? 0 : part.depth.front().getIndex();
      for (auto [vector, access] : llvm::enumerate(part.rhs))
        access =
            stager->find(step, int64_t(vector) * lanes + getLane(columns, vector), columns.size());
    } else {
      choosePrefetches(part, columns, block);
    }
    if (tiles.getClaims())
      loops.when(number + 1 - countDepthBlocks(), [&] { claimResults(columns); });
    Values sums = emitDepth(part);
    auto getCell = [&](size_t position) {
      Expr tile = Expr::index(RowTileId, rowTiles) - block.first;
      return loops.getCell(partialSums, sums[0].getType(),
                           tile * tiles.getRows() * tiles.getVectors() + int64_t(position));
    };
    auto addEarlier = [&] {
      Values totals;
      for (auto [position, sum] : llvm::enumerate(sums))
        totals.push_back(emitFunction(
            builder, target, Function::Add,
            {mlir::LLVM::LoadOp::create(builder, sum.getType(), getCell(position)), sum},
            getComputeType(type), getComputeType(type)));
      return totals;
    };
    Values totals =
        loops.branch(loops.emitNonNegative(number - 1), addEarlier, [&] { return sums; });
    loops.when(countDepthBlocks() - number - 2, [&] {
      for (auto [position, total] : llvm::enumerate(totals))
        mlir::LLVM::StoreOp::create(builder, total, getCell(position));
    });
    loops.when(
        number + 1 - countDepthBlocks(), [&] { emitEpilogue(columns, totals); },
        /*isBarrier=*/true);
  }

  //===--- Fetching ahead ---===//

  /// Packed weights come from memory just once, and the first tile to use a panel would stall on
  /// it.
  void choosePrefetches(const Factors &factors, ArrayRef<Column> columns, const Block &block) {
    prefetches.clear();
    if (tiles.getPrefetch() == Prefetch::Nothing || factors.depth.empty())
      return;
    int64_t size = getByteSize(elementTypeOf(contraction.getRhs())),
            line = target.caches.getLine() / size;
    int64_t panel = factors.rhs[0]
                        .address.getStride(factors.depth.back().id)
                        .value_or(0)
                        .getConstant()
                        .value_or(0);
    if (panel <= 0 || panel > line)
      return choosePrefetchesOfRows(factors);
    int64_t elements = lanes * products.laneDepth, width = tiles.getVectors() * elements;
    if (tiles.getPrefetch() == Prefetch::Ahead) {
      for (auto [vector, access] : llvm::enumerate(factors.rhs))
        for (int64_t offset = 0; vector * elements % panel == 0 && offset < 2 * panel;
             offset += line)
          prefetches.push_back(
              {access.slot, substitute(access.address, {{FirstLaneId + vector, 0}}) +
                                streamAheadBytes / size + offset});
      return;
    }
    // The tiles of a block between them fetch the next columns, a little at each step.
    Expr progress;
    for (const Loop &loop : factors.depth)
      progress = progress * loop.extent + loop.getIndex();
    progress += (Expr::index(RowTileId, rowTiles) - block.first) * matrices.depth;
    // Panels follow each other, and a tile that ends inside one has touched all of it.
    Access matrix = getColumnStarts(Column{0, 1})[0];
    Expr next = matrix.address +
                matrices.depth * (columns[0].first * products.laneDepth + width + width % panel) +
                progress * ceilDiv(width, max(block.count, 1));
    int64_t count = std::min(tiles.getBlockTiles(), rowTiles.getConstant().value_or(INT64_MAX));
    for (int64_t offset = 0;
         offset < llvm::divideCeilSigned(2 * width, std::max<int64_t>(count, 1)); offset += line)
      prefetches.push_back({matrix.slot, next + offset});
  }

  /// The hardware does not follow a tile down a matrix whose rows are far apart.
  void choosePrefetchesOfRows(const Factors &factors) {
    const Loop &loop = factors.depth.back();
    if (tiles.getPrefetch() != Prefetch::Ahead || contraction.hasWindow() ||
        contraction.getEncoding().getPanel())
      return;
    int64_t vectorBytes = lanes * getByteSize(elementTypeOf(contraction.getRhs()));
    for (int64_t step : llvm::seq(exactDiv(loop.extent, 2) ? 2 : 1))
      for (auto [vector, access] : llvm::enumerate(factors.rhs))
        if (std::optional<Expr> stride = access.address.getStride(loop.id);
            stride && vector * vectorBytes % target.caches.getLine() == 0)
          prefetches.push_back(
              {access.slot, substitute(access.address, {{FirstLaneId + vector, 0}}) +
                                (stridedAheadSteps + step) * *stride});
  }

  /// Covers two steps of depth.
  void prefetch(const Substitution &shift = Substitution()) {
    for (const Access &line : prefetches)
      mlir::LLVM::Prefetch::create(
          builder, loops.getPointer(line.slot, substitute(line.address, shift)), /*rw=*/0,
          /*hint=*/2, /*cache=*/1);
  }

  /// Asks for the lines that a tile will write, which another core may hold, while it computes.
  void claimResults(ArrayRef<Column> columns) {
    unsigned slot = kernel.getNumArguments();
    Shape strides = getSlotStrides(kernel, slot);
    int64_t vectorBytes = int64_t(lanes) * getByteSize(loops.getElementType(slot));
    for (int64_t row : llvm::seq(tiles.getRows()))
      for (unsigned vector : llvm::seq(columns.size()))
        if (vector * vectorBytes % target.caches.getLine() == 0) {
          Expr address =
              substitute(dot(getIndex(row, columns, vector), strides), {{FirstLaneId + vector, 0}});
          mlir::LLVM::Prefetch::create(builder, loops.getPointer(slot, address), /*rw=*/1,
                                       /*hint=*/3, /*cache=*/1);
        }
  }

  //===--- The epilogue ---===//

  void emitEpilogue(ArrayRef<Column> columns, Values sums) {
    for (auto [position, sum] : llvm::enumerate(sums))
      sum = nodes.memory.extract(sum, 0, getLaneCount(columns[position % columns.size()]));
    if (spill)
      return emitLoopedEpilogue(columns, sums);
    for (int64_t row : llvm::seq(tiles.getRows()))
      emitEpilogueRow(columns, row, ArrayRef(sums).slice(row * columns.size(), columns.size()));
  }

  void emitEpilogueRow(ArrayRef<Column> columns, const Expr &row, ValueRange sums) {
    Lowering lowering(program, kernel);
    for (auto [vector, sum] : llvm::enumerate(sums)) {
      const ScalarOp *node =
          program.get({.kind = ScalarOp::Accumulator,
                       .type = type,
                       .bits = accumulatorCount++,
                       .mask = maskOf(RowTileId) | maskOf(RowId) | maskOf(FirstLaneId + vector)});
      loops.getOrEmit(node, [&] { return sum; });
      Shape index = getIndex(row, columns, vector);
      lowering.define({contraction, index}, node);
      nodes.emitStores(lowering.lowerResult(index));
    }
  }

  void emitLoopedEpilogue(ArrayRef<Column> columns, ValueRange sums) {
    auto vectorType = mlir::VectorType::get(lanes, getRegisterType(builder.getContext(), type));
    auto getCell = [&](const Expr &position) { return loops.getCell(spill, vectorType, position); };
    for (auto [position, sum] : llvm::enumerate(sums))
      mlir::LLVM::StoreOp::create(builder, sum, getCell(int64_t(position)));
    Expr row = Expr::index(RowId, tiles.getRows());
    Expr remaining = matrices.rows - Expr::index(RowTileId, rowTiles) * tiles.getRows();
    loops.loop(RowId, 0, min(remaining, tiles.getRows()), [&] {
      Values vectors;
      for (int64_t vector : llvm::seq(columns.size()))
        vectors.push_back(mlir::LLVM::LoadOp::create(
            builder, sums[vector].getType(), getCell(row * int64_t(columns.size()) + vector)));
      emitEpilogueRow(columns, row, vectors);
    });
  }

  LoopBuilder &loops;
  mlir::ImplicitLocOpBuilder &builder;
  const Matrices &matrices;
  ContractOp contraction;
  FuncOp kernel;
  TilesAttr tiles;
  const Target &target;
  NodeEmitter nodes;
  ProductEmitter products;
  std::optional<ShortSumEmitter> shortSums;
  std::optional<BlockEmitter> codes;
  std::optional<NeonEmitter> neon;
  std::optional<Stager> stager;
  Program program;
  /// Of the sums.
  ElementType type;
  int64_t lanes;
  Shape depthExtents;
  Expr rowTiles;
  /// On the stack: a tile's sums for a looped epilogue, and a block's between blocks of depth.
  Value spill, partialSums;
  /// Of the block of depth that is open.
  Expr blockStart, blockSteps;
  SmallVector<Access> prefetches;
  uint64_t accumulatorCount = 0;
};

} // namespace

void emitTiledKernel(LoopBuilder &loops, ContractOp contraction, const Target &target) {
  Matrices matrices(contraction);
  TilesAttr many, few;
  for (TilesAttr tiles : contraction.getScheduleAttr().getAsRange<TilesAttr>())
    if (tiles.getVariant() == target.name)
      (tiles.getUpToRows() ? few : many) = tiles;
  TileEmitter(loops, matrices, many, target).emit(few ? matrices.rows - few.getUpToRows() - 1 : 0);
  if (few)
    TileEmitter(loops, matrices, few, target).emit(few.getUpToRows() - matrices.rows);
}

} // namespace tenon
