// The one emitter of matmuls and convolutions. Both are a product of matrices whose rows, columns
// and depth are index maps, so a convolution needs no im2col buffer:
//
//   for each batch, block of rows, tile of columns, tile of rows in the block:
//     for each step of depth: accumulators += broadcast(lhs) * rhs
//     store epilogue(accumulators)
#include "compiler/codegen/ScalarFunctions.h"
#include "compiler/codegen/cpu/Emitters.h"
#include "compiler/codegen/cpu/ShortSumEmitter.h"
#include "compiler/codegen/cpu/WeightPrefetcher.h"
#include "compiler/codegen/program/Lowering.h"
#include "compiler/dialect/Reductions.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/dialect/WinogradMatrices.h"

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
};

/// Above this cost for each vector, the epilogue is a loop over the rows of a tile.
constexpr unsigned maxUnrolledEpilogueCost = 12;

/// Up to this many rows go one at a time, in tiles just wide enough to hide the latency of a sum.
constexpr int64_t fewRows = 2;
constexpr unsigned fewRowsVectors = 8;
/// A smaller right-hand side takes too little time to deserve a second set of tiles.
constexpr int64_t minFewRowsElements = 4096;
/// A smaller result stays in the first-level cache.
constexpr int64_t minClaimedBytes = 32 << 10;

class TileEmitter {
public:
  /// With `hasFewRows`, the tiles are those of a matrix times a vector.
  TileEmitter(LoopBuilder &loops, FuncOp kernel, Operation *contraction, const Target &target,
              bool hasFewRows)
      : loops(loops), builder(loops.builder), nodes(loops, target),
        products(loops, nodes, contraction, target), kernel(kernel), contraction(contraction),
        shape(shapeOf(contraction->getResult(0))), depthExtents(getReductionExtents(contraction)),
        laneAxis(getLaneAxis(depthExtents)) {
    depthExtents[laneAxis] = floorDiv(depthExtents[laneAxis], products.laneDepth);
    // Axes along which the right-hand side stays the same are all rows of one matrix.
    uint64_t varying = getFactors(makeIndices(shape))[1].address.getIndexMask();
    for (auto [axis, extent] : llvm::enumerate(shape.drop_back())) {
      isBatchAxis.push_back(varying & maskOf(axis));
      (isBatchAxis.back() ? batchExtents : rowExtents).push_back(extent);
    }
    int64_t groups = getGroupCount(contraction);
    batchExtents.push_back(groups);
    sizes = {.batches = product(batchExtents),
             .rows = product(rowExtents),
             .columns = floorDiv(shape.back(), groups),
             .depth = product(depthExtents),
             .rowFootprint = depthExtents.back(),
             .type = elementTypeOf(contraction->getResult(0))};
    if (auto conv = dyn_cast<ConvOp>(contraction))
      sizes.rowFootprint =
          min(sizes.rowFootprint * product(toShape(conv.getStrides())), sizes.depth);
    products.describe(sizes);
    if (hasFewRows) {
      sizes.maxRows = 1;
      sizes.maxVectors = std::min(sizes.maxVectors, fewRowsVectors);
    }
    tiling = chooseTiling(sizes, target);
    if (std::optional<ShortSums> layout = ShortSums::find(contraction))
      shortSums.emplace(loops, products, *layout, sizes, tiling, target);
    rowTiles = ceilDiv(sizes.rows, tiling.rows);
    claimsResults = target.triple.isArch64Bit() &&
                    product(shape).estimate() * getByteSize(sizes.type) >= minClaimedBytes;

    unsigned epilogueCost = 0;
    for (Operation &op : kernel.front())
      epilogueCost += isa<MapOp>(op)      ? getInfo(cast<MapOp>(op).getFunction()).cost
                      : isa<GatherOp>(op) ? maxUnrolledEpilogueCost + 1
                                          : 0;
    if (epilogueCost > maxUnrolledEpilogueCost)
      spill = loops.allocate(int64_t(tiling.rows) * tiling.vectors * target.vectorBytes);
  }

  /// Runs unless `condition` is negative.
  void emit(const Expr &condition) {
    loops.when({product(shape) - 1, condition}, [&] { emitShare(); }, /*isBarrier=*/true);
  }

  const Expr &getRows() const { return sizes.rows; }

  /// As in decoding a token, or streaming with a dynamic batch. Images have more rows.
  bool mayHaveFewRows() const {
    return !sizes.rows.isConstant() && sizes.rows.estimate(1) <= fewRows && tiling.rows > fewRows &&
           (isa<MatMulOp>(contraction) || shape.size() <= 3) &&
           (sizes.batches * sizes.depth * sizes.columns).estimate() >= minFewRowsElements;
  }

private:
  /// The columns of one vector of a tile.
  struct Column {
    Expr first;
    /// Fewer than a whole vector's at the right edge, where they may also be dynamic.
    Expr count;
  };

  Expr getTileWidth() const { return int64_t(tiling.vectors) * tiling.lanes; }

  /// A run of tiles, counted in the order of the loops from the start of the enclosing iteration.
  struct Run {
    Expr begin, end;
  };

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
    Expr batches = sizes.batches, columnTiles = ceilDiv(sizes.columns, getTileWidth());
    // Blocks are of even size, so that the last does not stream the columns for a few rows.
    bool arePlanes = contraction->hasAttr(planesAttribute);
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
                    [&](const Run &inPlane) { emitBlock(inPlane, first, tiles); });
      });
    };
    auto [begin, end] = loops.getShare(batches * rowTiles * columnTiles);
    if (arePlanes)
      return emitBlocks({begin, end}, batches);
    forEachPart(BatchId, batches, rowTiles * columnTiles, {begin, end},
                [&](const Run &inBatch) { emitBlocks(inBatch, 1); });
  }

  /// The block has `tiles` tiles of rows, from `firstTile` on.
  void emitBlock(const Run &run, const Expr &firstTile, const Expr &tiles) {
    auto emitColumns = [&](const Expr &first, const Expr &length, const Run &rows) {
      SmallVector<Column> columns;
      int64_t limit = length.getConstant().value_or(tiling.lanes);
      for (int64_t offset = 0; offset < limit; offset += tiling.lanes)
        columns.push_back({first + offset, min(length - offset, tiling.lanes)});
      bindLanes(columns, 0, [&] {
        if (shortSums)
          shortSums->beginColumns(getColumnStarts(columns));
        loops.loop(RowTileId, firstTile + rows.begin, firstTile + rows.end,
                   [&] { emitTile(columns, firstTile, tiles); });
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
  void bindLanes(ArrayRef<Column> columns, unsigned position, LoopBuilder::Body body) {
    if (position == columns.size())
      return body();
    loops.bindPartial(FirstLaneId + position, 0, columns[position].count, tiling.lanes,
                      [&] { bindLanes(columns, position + 1, body); });
  }

  unsigned getLaneCount(const Column &column) const {
    return column.count.getConstant().value_or(tiling.lanes);
  }

  /// The coordinates in the result of one vector. Rows past the last repeat it, which costs less
  /// than code for short tiles would.
  Shape getIndex(const Expr &rowInTile, ArrayRef<Column> columns, unsigned vector) const {
    Expr row = min(Expr::index(RowTileId, rowTiles) * tiling.rows + rowInTile, sizes.rows - 1);
    Expr batches = product(batchExtents);
    Shape rowIndex = reshapeIndex(row, sizes.rows, rowExtents);
    Shape batchIndex = reshapeIndex(Expr::index(BatchId, batches), batches, batchExtents), index;
    ShapeRef nextRow = rowIndex, nextBatch = batchIndex;
    for (bool isBatch : isBatchAxis)
      index.push_back((isBatch ? nextBatch : nextRow).consume_front());
    index.push_back(batchIndex.back() * sizes.columns + columns[vector].first +
                    Expr::index(FirstLaneId + vector, getLaneCount(columns[vector])));
    return index;
  }

  /// The factors at element `inLane` of a step of depth.
  std::array<Access, 2> getFactors(ShapeRef index, int64_t inLane = 0) {
    Lowering lowering(program, kernel);
    Shape step = makeIndices(depthExtents, FirstDepthId);
    step[laneAxis] = step[laneAxis] * products.laneDepth + inLane;
    auto terms = getReductionTerms(contraction, index, step);
    return {lowering.getAccess(terms[0]), lowering.getAccess(terms[1])};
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
    for (int64_t row : llvm::seq(tiling.rows))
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

  void emitTile(ArrayRef<Column> columns, const Expr &firstTile, const Expr &tiles) {
    Factors factors = getTileFactors(columns);
    SmallVector<Access> vectors = factors.rhs;
    for (auto [vector, access] : llvm::enumerate(vectors))
      access.address = substitute(access.address, {{FirstLaneId + vector, 0}});
    prefetcher.beginTile(vectors, factors.depth,
                         {getColumnStarts(Column{0, 1})[0], columns[0].first,
                          Expr::index(RowTileId, rowTiles) - firstTile, tiles});

    if (claimsResults)
      claimResults(columns);

    // Narrow vectors at the edge accumulate at full width, and so share the broadcasts.
    Values sums(tiling.rows * columns.size(),
                nodes.getIdentity(Function::Add, sizes.type, tiling.lanes));
    sums = shortSums && shortSums->hasRuns()
               ? shortSums->emitRuns(factors, [&] { prefetcher.emit(); })
               : emitDepth(factors.depth, factors, sums);
    if (shortSums)
      sums = shortSums->addSpilledSteps(factors, sums);
    for (auto [position, sum] : llvm::enumerate(sums))
      sum = nodes.memory.extract(sum, 0, getLaneCount(columns[position % columns.size()]));
    if (spill)
      emitLoopedEpilogue(columns, sums);
    else
      for (int64_t row : llvm::seq(tiling.rows))
        emitEpilogueRow(columns, row, ArrayRef(sums).slice(row * columns.size(), columns.size()));
  }

  /// Asks for the lines that a tile will write, which another core may hold, while it computes.
  void claimResults(ArrayRef<Column> columns) {
    unsigned slot = kernel.getNumArguments();
    Shape strides = getSlotStrides(kernel, slot);
    int64_t vectorBytes = int64_t(tiling.lanes) * getByteSize(loops.getElementType(slot));
    for (int64_t row : llvm::seq(tiling.rows))
      for (unsigned vector : llvm::seq(columns.size()))
        if (vector * vectorBytes % cacheLineBytes == 0) {
          Expr address =
              substitute(dot(getIndex(row, columns, vector), strides), {{FirstLaneId + vector, 0}});
          mlir::LLVM::Prefetch::create(builder, loops.getPointer(slot, address), /*rw=*/1,
                                       /*hint=*/3, /*cache=*/1);
        }
  }

  Values emitDepth(ArrayRef<Loop> depth, const Factors &factors, ValueRange sums) {
    if (depth.empty())
      return products.emitStep(factors, Substitution(), sums);
    const Loop &loop = depth.front();
    if (depth.size() > 1)
      return loops.loop(loop.id, 0, loop.extent, 1, sums, [&](ValueRange carried) {
        return emitDepth(depth.drop_front(), factors, carried);
      });
    int64_t unroll = exactDiv(loop.extent, 2) ? 2 : 1;
    return loops.loop(loop.id, 0, loop.extent, unroll, sums, [&](ValueRange carried) {
      Values updated(carried);
      prefetcher.emit();
      for (int64_t step : llvm::seq(unroll))
        updated = products.emitStep(factors, {{loop.id, loop.getIndex() + step}}, updated);
      return updated;
    });
  }

  void emitEpilogueRow(ArrayRef<Column> columns, const Expr &row, ValueRange sums) {
    Lowering lowering(program, kernel);
    for (auto [vector, sum] : llvm::enumerate(sums)) {
      const Node *node =
          program.get({.kind = Node::Accumulator,
                       .type = sizes.type,
                       .bits = accumulatorCount++,
                       .mask = maskOf(RowTileId) | maskOf(RowId) | maskOf(FirstLaneId + vector)});
      loops.getOrEmit(node, [&] { return sum; });
      Shape index = getIndex(row, columns, vector);
      lowering.define({contraction->getResult(0), index}, node);
      nodes.emitStores(lowering.lowerResult(index));
    }
  }

  void emitLoopedEpilogue(ArrayRef<Column> columns, ValueRange sums) {
    auto type =
        mlir::VectorType::get(tiling.lanes, getRegisterType(builder.getContext(), sizes.type));
    auto getCell = [&](const Expr &position) -> Value {
      return mlir::LLVM::GEPOp::create(builder, spill.getType(), type, spill,
                                       ValueRange{loops.emit(position)});
    };
    for (auto [position, sum] : llvm::enumerate(sums))
      mlir::LLVM::StoreOp::create(builder, sum, getCell(int64_t(position)));
    Expr row = Expr::index(RowId, tiling.rows);
    Expr remaining = sizes.rows - Expr::index(RowTileId, rowTiles) * tiling.rows;
    loops.loop(RowId, 0, min(remaining, tiling.rows), [&] {
      Values vectors;
      for (int64_t vector : llvm::seq(columns.size()))
        vectors.push_back(mlir::LLVM::LoadOp::create(
            builder, sums[vector].getType(), getCell(row * int64_t(columns.size()) + vector)));
      emitEpilogueRow(columns, row, vectors);
    });
  }

  LoopBuilder &loops;
  mlir::ImplicitLocOpBuilder &builder;
  NodeEmitter nodes;
  ProductEmitter products;
  std::optional<ShortSumEmitter> shortSums;
  Program program;
  FuncOp kernel;
  Operation *contraction;
  ShapeRef shape;
  /// In steps, each of which is as many elements of `laneAxis` as a lane holds.
  Shape depthExtents;
  size_t laneAxis;
  Shape batchExtents, rowExtents;
  SmallVector<bool> isBatchAxis;
  MatrixSizes sizes;
  Tiling tiling;
  Expr rowTiles;
  /// Holds a tile's accumulators for a looped epilogue.
  Value spill;
  WeightPrefetcher prefetcher{loops, sizes, tiling, products.laneDepth};
  bool claimsResults = false;
  uint64_t accumulatorCount = 0;
};

} // namespace

void emitTiledKernel(LoopBuilder &loops, FuncOp kernel, Operation *contraction,
                     const Target &target) {
  TileEmitter emitter(loops, kernel, contraction, target, /*hasFewRows=*/false);
  if (!emitter.mayHaveFewRows())
    return emitter.emit(0);
  emitter.emit(emitter.getRows() - fewRows - 1);
  TileEmitter(loops, kernel, contraction, target, /*hasFewRows=*/true)
      .emit(fewRows - emitter.getRows());
}

} // namespace tenon
