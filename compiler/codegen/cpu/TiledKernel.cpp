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

#include "compiler/codegen/cpu/TileGrid.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace tenon {
namespace {

using Values = LoopBuilder::Values;
using Column = TileGrid::Column;
using enum TileGrid::LoopId;

/// Above this cost for each vector, the epilogue is a loop over the rows of a tile.
constexpr unsigned maxUnrolledEpilogueCost = 12;

/// Up to this many rows go one at a time, in tiles just wide enough to hide the latency of a sum.
constexpr int64_t fewRows = 2;
constexpr unsigned fewRowsVectors = 8;
/// A smaller right-hand side takes too little time to deserve a second set of tiles.
constexpr int64_t minFewRowsElements = 4096;
/// The products that a float sum takes in a row.
constexpr int64_t sumBlockDepth = 256;
/// A smaller result stays in the first-level cache.
constexpr int64_t minClaimedBytes = 32 << 10;

bool hasCostlyEpilogue(FuncOp kernel) {
  unsigned cost = 0;
  for (MapOp map : kernel.getOps<MapOp>())
    cost += getInfo(map.getFunction()).cost;
  return cost > maxUnrolledEpilogueCost || !kernel.getOps<GatherOp>().empty();
}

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
    measureMatrices();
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
    if (hasCostlyEpilogue(kernel))
      spill = loops.allocate(int64_t(tiling.rows) * tiling.vectors * target.vectorBytes);
  }

  /// Runs unless `condition` is negative.
  void emit(const Expr &condition) {
    auto beginColumns = [&](ArrayRef<Column> columns) {
      if (shortSums)
        shortSums->beginColumns(getColumnStarts(columns));
    };
    auto emitOne = std::bind_front(&TileEmitter::emitTile, this);
    TileGrid grid(loops, sizes, tiling, contraction->hasAttr(planesAttribute),
                  {beginColumns, emitOne});
    loops.when({product(shape) - 1, condition}, [&] { grid.emitShare(); }, /*isBarrier=*/true);
  }

  const Expr &getRows() const { return sizes.rows; }

  /// As in decoding a token, or streaming with a dynamic batch. Images have more rows.
  bool mayHaveFewRows() const {
    return !sizes.rows.isConstant() && sizes.rows.estimate(1) <= fewRows && tiling.rows > fewRows &&
           (isa<MatMulOp>(contraction) || shape.size() <= 3) &&
           (sizes.batches * sizes.depth * sizes.columns).estimate() >= minFewRowsElements;
  }

private:
  void measureMatrices() {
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

  void emitTile(ArrayRef<Column> columns, const TileGrid::Block &block) {
    Factors factors = getTileFactors(columns);
    SmallVector<Access> vectors = factors.rhs;
    for (auto [vector, access] : llvm::enumerate(vectors))
      access.address = substitute(access.address, {{FirstLaneId + vector, 0}});
    prefetcher.beginTile(vectors, factors.depth,
                         {getColumnStarts(Column{0, 1})[0], columns[0].first,
                          Expr::index(RowTileId, rowTiles) - block.first, block.count});

    if (claimsResults)
      claimResults(columns);

    // Narrow vectors at the edge accumulate at full width, and so share the broadcasts.
    Values sums(tiling.rows * columns.size(),
                nodes.getIdentity(Function::Add, sizes.type, tiling.lanes));
    sums = shortSums && shortSums->hasRuns()
               ? shortSums->emitRuns(factors, [&] { prefetcher.emit(); })
               : emitDepth(factors, sums);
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

  Values emitDepth(const Factors &factors, ValueRange sums) {
    if (factors.depth.empty())
      return products.emitStep(factors, Substitution(), sums);
    const Loop &inner = factors.depth.back();
    int64_t unroll = exactDiv(inner.extent, 2) ? 2 : 1;
    auto emitSteps = [&](ValueRange carried) {
      Values updated(carried);
      prefetcher.emit();
      for (int64_t step : llvm::seq(unroll))
        updated = products.emitStep(factors, {{inner.id, inner.getIndex() + step}}, updated);
      return updated;
    };
    return isFloat(sizes.type)
               ? loops.sumInBlocks(factors.depth, unroll, sumBlockDepth / unroll, sums, emitSteps)
               : loops.nest(factors.depth, unroll, sums, emitSteps);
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
    auto getCell = [&](const Expr &position) { return loops.getCell(spill, type, position); };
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
