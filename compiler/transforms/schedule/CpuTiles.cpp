// Picks the register tile with the fewest estimated cycles, and the blocks that suit the caches.
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Estimator.h"
#include "compiler/dialect/IndexMaps.h"
#include "compiler/dialect/NarrowGroups.h"
#include "compiler/target/NeonTiles.h"
#include "compiler/transforms/schedule/Schedules.h"

namespace tenon {
namespace {

/// Of a multiply-add, in cycles.
constexpr double latency = 4, loadsPerCycle = 2;
/// With fewer rows in a block, the right-hand side comes from memory too often.
constexpr int64_t minBlockRows = 64;
/// With this many, prefetching hides the reading of any right-hand side.
constexpr int64_t maxEvenRows = 48;
constexpr double minStreamingRows = 4.5;
/// Up to this many rows go one at a time, in tiles just wide enough to hide the latency of a sum.
constexpr int64_t fewRows = 2, fewRowsVectors = 8;
/// A smaller right-hand side takes too little time to deserve a second set of tiles.
constexpr int64_t minFewRowsElements = 4096;
/// Above this cost for each vector, the epilogue is a loop over the rows of a tile.
constexpr unsigned maxUnrolledEpilogueCost = 12;
/// The offsets of runs cost as much as one more row.
constexpr int64_t minRowsForRuns = 8;
/// A stage stays in the first-level cache, and is filled anew for each block of so many rows, whose
/// sums wait on the stack beside it.
constexpr int64_t stageBytes = 32 << 10, maxStageDepth = 256, stagedBlockRows = 192;
/// Fewer rows than these do not repay a plain copy. Steps this long fall into few of a cache's
/// sets.
constexpr int64_t minStagedRows = 16, minFarStepBytes = 1 << 10;
/// Up to this depth, a product is bound by writing its result.
constexpr int64_t maxShallowDepth = 16;
/// Enough sums to hide their latency. A dynamic row needs code for every smaller tile too.
constexpr int64_t slidingPositions = 8;

struct Tile {
  int64_t rows, vectors;
};

/// Of the micro-kernels that take a contraction, the one for tiles of up to `maxRows` rows.
MicroKernelAttr chooseKernel(const Matrices &matrices, CpuAttr cpu, CachesAttr caches,
                             int64_t maxRows);

class Chooser {
public:
  Chooser(const Matrices &matrices, CpuAttr cpu, CachesAttr caches, MicroKernelAttr kernel)
      : matrices(matrices), op(matrices.contraction), cpu(cpu), caches(caches), kernel(kernel),
        neon(NeonTiles::find(op, kernel)), estimate(op), lanes(kernel.getLanes()),
        laneDepth(op.getEncoding().getLaneDepth()),
        lhsBytes(getByteSize(elementTypeOf(op.getLhs())) * laneDepth),
        rhsBytes(getByteSize(elementTypeOf(op.getRhs())) * laneDepth * op.getEncoding().getBits() /
                 8),
        rows(estimateOddly(matrices.rows)), columns(estimateOddly(matrices.columns)),
        depth(std::max<int64_t>(estimate(matrices.depth), 1)) {}

  SmallVector<mlir::Attribute> run() {
    if (hasNarrowGroups(op))
      return {describeSliding()};
    // One row goes down a matrix of unknown size, and wants a long run of each of its steps.
    if (matrices.rows == 1 && !matrices.columns.isConstant() && !matrices.depth.isConstant() &&
        classifySteps(/*isDeep=*/false) == Steps::Far)
      return {describe({1, std::min(kernel.getMaxVectors(), fewRowsVectors)}, 0)};
    Tile tile = chooseTile(kernel.getMaxRows(), kernel.getMaxVectors());
    // As in decoding a token, or streaming with a dynamic batch. Images have more rows.
    bool mayHaveFewRows = !matrices.rows.isConstant() && matrices.rows.evaluateAt(1) <= fewRows &&
                          tile.rows > fewRows && op.getDepth().size() <= 2 &&
                          estimate(matrices.batches) * depth * columns >= minFewRowsElements;
    if (!mayHaveFewRows)
      return {describe(tile, 0)};
    return {
        describe(tile, 0),
        Chooser(matrices, cpu, caches, chooseKernel(matrices, cpu, caches, 1)).describeFewRows()};
  }

  /// With its best tile.
  double estimateCycles(int64_t maxRows) {
    Tile tile = chooseTile(std::min(kernel.getMaxRows(), maxRows), kernel.getMaxVectors());
    return fits(tile) ? getCycles(tile, maxRows == 1) : HUGE_VAL;
  }

private:
  TilesAttr describeFewRows() {
    return describe(chooseTile(1, std::min(kernel.getMaxVectors(), fewRowsVectors)), fewRows);
  }

  /// One set of tiles must serve large calls too, and none is to be picked for dividing a guess.
  int64_t estimateOddly(const Expr &extent) const {
    constexpr int64_t ample = 211;
    return extent.getConstant().value_or(std::max(estimate(extent), ample) | 1);
  }

  /// Cycles for one step of depth.
  double getStepCycles(int64_t height, int64_t vectors) const {
    if (vectors == 0)
      return 0;
    auto loads = double(height + vectors);
    if (neon) {
      // A row's load serves several steps.
      loads = double(height) / 4 + double(vectors);
      return std::max({neon->countInstructions(height, vectors, height == 1 ? 1 : rows) /
                           double(cpu.getMultipliers()),
                       loads / loadsPerCycle, latency}) +
             0.1 * loads;
    }
    // Each vector of codes takes a shift and a mask, and for floats a conversion too.
    double unpacking = op.getScales() ? double(vectors) * (op.getRows().empty() ? 0.7 : 0.4) : 0;
    return std::max({double(height * vectors) / double(cpu.getMultipliers()), loads / loadsPerCycle,
                     latency}) +
           0.1 * loads + unpacking;
  }

  double getCycles(Tile tile, bool isForFewRows) {
    int64_t width = tile.vectors * lanes, wholeTiles = columns / width;
    int64_t rest = llvm::divideCeilSigned(columns % width, lanes);
    double cycles = double(wholeTiles) * getStepCycles(tile.rows, tile.vectors) +
                    (matrices.columns.isConstant() ? getStepCycles(tile.rows, rest)
                                                   : double(rest) * getStepCycles(tile.rows, 1));
    // Of a dynamic number of rows, half of the last tile is wasted on average.
    cycles *= matrices.rows.isConstant()
                  ? double(llvm::divideCeilSigned(rows, tile.rows))
                  : (double(rows) + double(tile.rows - 1) / 2) / double(tile.rows);
    if (caches.getFirst() == 0)
      return cycles;
    // A right-hand side that streams from the second-level cache cannot keep up with short tiles.
    bool isFast = isFloat(elementTypeOf(op)) || kernel.getInstruction() == Instruction::MatrixBytes;
    if (isFast && lhsBytes == rhsBytes && !isForFewRows && !(neon && rows == 1) &&
        depth * width * rhsBytes > caches.getFirst())
      cycles *= std::max(1.0, minStreamingRows / double(tile.rows));
    // A tile that ends inside a cache line fetches that line of the right-hand side twice.
    int64_t vectorBytes = neon ? lanes * kernel.getPacking().getLaneDepth() *
                                     getByteSize(kernel.getRhs().getElementType())
                               : cpu.getVectorBytes();
    if (tile.vectors * vectorBytes % caches.getLine() != 0 && wholeTiles + (rest > 0) > 1)
      cycles *= 1.06;
    return cycles;
  }

  bool fits(Tile tile) const {
    if (neon)
      return neon->fits(tile.rows, tile.vectors);
    // Codes wait in a register of their own while their parts take turns.
    int64_t perVector = op.getScales() ? 2 : 1, spare = kernel.getSpare() + perVector - 1;
    return tile.rows * tile.vectors + (tile.rows > 1 ? tile.vectors : 1) * perVector + spare <=
           cpu.getVectorRegisters();
  }

  Tile chooseTile(int64_t maxRows, int64_t maxVectors) {
    // The sums of different blocks overlap by themselves, and one stream is the easiest to fetch.
    if (op.getScales() && (maxRows == 1 || matrices.rows == 1))
      return {1, std::min(op.getEncoding().getPanel() / lanes, maxVectors)};
    Tile best{1, 1};
    double fewest = HUGE_VAL;
    for (int64_t height : llvm::seq_inclusive<int64_t>(1, maxRows))
      for (int64_t vectors : llvm::seq_inclusive<int64_t>(1, maxVectors))
        if (fits({height, vectors}))
          if (double cycles = getCycles({height, vectors}, maxRows == 1); cycles < fewest)
            std::tie(best, fewest) = std::pair(Tile{height, vectors}, cycles);
    return best;
  }

  int64_t countBlockTiles(Tile tile) {
    int64_t near = caches.getFirst(), far = std::max(caches.getSecond(), near);
    if (far == 0)
      return INT32_MAX;
    if (!op.hasWindow() && provablyLessEqual(matrices.depth * laneDepth, maxShallowDepth) &&
        getMatrixBytes() <= far && !provablyLessEqual(matrices.columns, tile.vectors * lanes))
      return 1;
    // Where windows overlap, a row has fewer steps of its own than the depth.
    Expr footprint =
        min(op.getLaneSteps().back() * product(toShape(op.getStrides())), matrices.depth);
    int64_t rowBytes = std::max<int64_t>(estimate(footprint) * lhsBytes, 1);
    bool rhsStaysNear = getMatrixBytes() <= near;
    return llvm::divideCeilSigned(
        rhsStaysNear ? near / 3 / rowBytes + 1 : std::max(far / rowBytes, minBlockRows), tile.rows);
  }

  int64_t getMatrixBytes() const { return depth * estimate(matrices.columns) * rhsBytes; }

  /// Each block reads the right-hand side again, but threads that share a block pass its rows and
  /// results between their caches, which costs several times as much.
  int64_t countLeastBlockTiles(Tile tile) const {
    auto steps = double(depth), width = double(estimate(matrices.columns));
    double evenRows = std::min(steps * width / (steps + width) / 3, double(maxEvenRows));
    return std::max<int64_t>(std::lround(evenRows / double(tile.rows)), 1);
  }

  /// The steps of a matmul that keep a tile's columns in the second-level cache, if all would be
  /// far more.
  int64_t chooseDepthBlock(Tile tile, int64_t expectedTiles) {
    EncodingAttr encoding = op.getEncoding();
    int64_t steps = caches.getSecond() / (tile.vectors * lanes * rhsBytes) / 256 * 256;
    bool isWorthIt = !op.hasWindow() && !encoding.getBlock() && !encoding.getRun() &&
                     expectedTiles > 1 && expectedTiles <= 64 && depth > 4 * steps;
    return isWorthIt ? steps : 0;
  }

  /// How the steps of a right-hand side that is still a matrix of floats lie in memory.
  enum class Steps : uint8_t { Near, Far, Transposed };

  Steps classifySteps(bool isDeep) const {
    if (op.hasWindow() || op.getEncoding().getPanel() || !isFloat(elementTypeOf(op)) ||
        caches.getSecond() == 0 || matrices.depth == 1)
      return Steps::Near;
    Shape index = makeIndices(shapeOf(op));
    auto step = unsigned(index.size());
    Expr address = matrices.getFactors(index, Expr::index(step, matrices.depth))[1].address;
    if (address.getStride(step - 1) != Expr(1))
      return Steps::Transposed;
    // Both sides of a Gram matrix grow with the depth, and neither may be swept for each tile.
    if (isDeep ||
        (!matrices.depth.isConstant() && rows >= minBlockRows && !matrices.findRunsAlongDepth()[0]))
      return Steps::Far;
    std::optional<int64_t> stride = address.getStride(step).value_or(0).getConstant();
    bool isSmall = matrices.depth.isConstant() && depth <= maxShallowDepth;
    return !isSmall && (!stride || std::abs(*stride) * rhsBytes >= minFarStepBytes) ? Steps::Far
                                                                                    : Steps::Near;
  }

  /// Whether the batches lie between the rows, as the planes of Winograd's method do.
  bool hasPlanes() {
    return op.getBatchRank() > 0 && op.getStorage() && op.getStorage()->getOrder()[0] != 0;
  }

  TilesAttr describe(Tile tile, int64_t upToRows) {
    int64_t blockTiles = countBlockTiles(tile);
    int64_t expectedTiles =
        upToRows ? 1 : std::min(blockTiles, llvm::divideCeilSigned(rows, tile.rows));
    int64_t depthBlock = blockTiles <= 64 ? chooseDepthBlock(tile, expectedTiles) : 0;
    // The tiles of a block between them fetch the next columns. One that is alone fetches ahead in
    // its own.
    bool isCached = caches.getSecond() == 0 ||
                    getMatrixBytes() * estimate(matrices.batches) <= caches.getSecond();
    Prefetch prefetch = isCached                          ? Prefetch::Nothing
                        : expectedTiles < 2 || depthBlock ? Prefetch::Ahead
                                                          : Prefetch::NextColumns;
    int64_t leastBlockTiles = countLeastBlockTiles(tile);
    if (Steps steps = classifySteps(/*isDeep=*/depthBlock > 0); steps != Steps::Near) {
      bool isStaged = steps == Steps::Transposed || (!upToRows && rows >= minStagedRows);
      bool isStatic =
          getStaticShape({matrices.batches, matrices.depth, matrices.columns}).has_value();
      prefetch = isCached && isStatic ? Prefetch::Nothing : Prefetch::Ahead;
      depthBlock = 0;
      if (isStaged) {
        int64_t bytes = stageBytes / (upToRows ? 2 : 1),
                stepBytes = tile.vectors * cpu.getVectorBytes();
        depthBlock = std::min<int64_t>(std::max<int64_t>(bytes / stepBytes / lanes, 1) * lanes,
                                       maxStageDepth);
        blockTiles = upToRows ? upToRows : std::min<int64_t>(stagedBlockRows / tile.rows, 32);
        leastBlockTiles = blockTiles / 2;
      }
    } else if (!op.getEncoding().getPanel()) {
      // Blocks of such a matrix would be staged, which it does not need.
      depthBlock = 0;
    }
    bool sumsRuns =
        kernel.getPacking().getRun() && op.getEncoding().getRun() > 1 && rows >= minRowsForRuns;
    // A smaller result stays in the first-level cache, and without a second there is no other core.
    bool claims = caches.getSecond() > 0 && estimate(byteCountOf(op)) >= caches.getFirst() * 4 / 3;
    return TilesAttr::get(op.getContext(), cpu.getName(), upToRows, kernel, tile.rows, tile.vectors,
                          blockTiles, leastBlockTiles, depthBlock, prefetch, hasPlanes(), sumsRuns,
                          claims, getEpilogueCost(op) > maxUnrolledEpilogueCost);
  }

  /// Tiles of even size along a row of the result.
  TilesAttr describeSliding() {
    int64_t length = shapeOf(op).drop_back().back().getConstant().value_or(slidingPositions);
    length = std::max<int64_t>(length, 1);
    int64_t most = std::clamp<int64_t>(cpu.getVectorRegisters() / 2, 1, 16);
    int64_t size = llvm::divideCeilSigned(length, llvm::divideCeilSigned(length, most));
    return TilesAttr::get(op.getContext(), cpu.getName(), 0, kernel, size, 1, 1, 1, 0,
                          Prefetch::Nothing, false, false, false, /*looped_epilogue=*/true);
  }

  const Matrices &matrices;
  mutable ContractOp op;
  CpuAttr cpu;
  CachesAttr caches;
  MicroKernelAttr kernel;
  std::optional<NeonTiles> neon;
  Estimator estimate;
  int64_t lanes, laneDepth;
  /// Of one row, and of one column, for each step of depth.
  int64_t lhsBytes, rhsBytes;
  int64_t rows, columns, depth;
};

MicroKernelAttr chooseKernel(const Matrices &matrices, CpuAttr cpu, CachesAttr caches,
                             int64_t maxRows) {
  MicroKernelAttr best = findMicroKernel(cpu, matrices.contraction);
  // A product of matrices is faster only if enough rows and columns share what it has to shuffle.
  if (!best || best.getInstruction() != Instruction::MatrixBytes)
    return best;
  double fewest = HUGE_VAL;
  for (MicroKernelAttr kernel : cpu.getKernels().getAsRange<MicroKernelAttr>())
    if (canCompute(kernel, matrices.contraction))
      // The later kernel wins a tie, since more CPUs have it.
      if (double cycles = Chooser(matrices, cpu, caches, kernel).estimateCycles(maxRows);
          cycles <= fewest)
        std::tie(best, fewest) = std::pair(kernel, cycles);
  return best;
}

} // namespace

unsigned getEpilogueCost(ContractOp op) {
  auto function = op->getParentOfType<FuncOp>();
  unsigned cost = 0;
  for (MapOp map : function.getOps<MapOp>())
    cost += getInfo(map.getFunction()).cost;
  return function.getOps<GatherOp>().empty() ? cost : UINT_MAX;
}

MicroKernelAttr chooseMicroKernel(const Matrices &matrices, CpuAttr cpu, CachesAttr caches) {
  return chooseKernel(matrices, cpu, caches, INT64_MAX);
}

SmallVector<mlir::Attribute> chooseTiles(const Matrices &matrices, CpuAttr cpu, CachesAttr caches) {
  MicroKernelAttr kernel = chooseMicroKernel(matrices, cpu, caches);
  if (!kernel)
    return {};
  if (kernel.getStreams())
    return {chooseStreamTiles(matrices.contraction, cpu, kernel)};
  return Chooser(matrices, cpu, caches, kernel).run();
}

} // namespace tenon
