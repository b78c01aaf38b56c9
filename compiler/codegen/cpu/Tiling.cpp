// Picks the tile with the fewest estimated cycles, on a core with two multiply-add units of four
// cycles' latency and two loads a cycle.
#include "compiler/codegen/cpu/Tiling.h"

namespace tenon {
namespace {

/// What every current core's caches hold with room to spare.
constexpr int64_t firstLevelBytes = 24 << 10, secondLevelBytes = 192 << 10;
/// With fewer rows in a block, the right-hand side comes from memory too often.
constexpr int64_t minBlockRows = 64;
/// With this many, prefetching hides the reading of any right-hand side.
constexpr int64_t maxEvenRows = 48;
constexpr double minStreamingRows = 4.5;

/// Cycles for one step of depth.
double getStepCycles(unsigned rows, int64_t vectors) {
  if (vectors == 0)
    return 0;
  auto loads = double(rows + vectors);
  return std::max({double(rows * vectors) / 2, loads / 2, 4.0}) + 0.1 * loads;
}

double getCycles(const MatrixSizes &sizes, const Tiling &tiling, const Target &target) {
  // Odd, so that no tile is picked for happening to divide a guess.
  constexpr int64_t dynamicExtent = 211;
  int64_t rows = sizes.rows.estimate(dynamicExtent),
          columns = sizes.columns.estimate(dynamicExtent);
  int64_t width = int64_t(tiling.vectors) * tiling.lanes;
  int64_t wholeTiles = columns / width,
          rest = llvm::divideCeilSigned(columns % width, tiling.lanes);
  double cycles = double(wholeTiles) * getStepCycles(tiling.rows, tiling.vectors) +
                  (sizes.columns.isConstant() ? getStepCycles(tiling.rows, rest)
                                              : double(rest) * getStepCycles(tiling.rows, 1));
  // A right-hand side that streams from the second-level cache cannot keep up with short tiles.
  if (isFloat(sizes.type) && sizes.lhsBytes == sizes.rhsBytes &&
      sizes.depth.estimate() * width * sizes.rhsBytes > firstLevelBytes)
    cycles *= std::max(1.0, minStreamingRows / tiling.rows);
  // A tile that ends inside a cache line fetches that line of the right-hand side twice.
  if (tiling.vectors * target.vectorBytes % 64 != 0 && wholeTiles + (rest > 0) > 1)
    cycles *= 1.06;
  return cycles * double(llvm::divideCeilSigned(rows, tiling.rows));
}

} // namespace

Tiling chooseTiling(const MatrixSizes &sizes, const Target &target) {
  unsigned lanes = target.vectorBytes / getByteSize(getComputeType(sizes.type));
  unsigned registers = target.vectorRegisters - sizes.spareRegisters;
  Tiling best{1, 1, lanes};
  double bestCycles = HUGE_VAL;
  for (unsigned rows = 1; rows <= sizes.maxRows; ++rows)
    for (unsigned vectors = 1; vectors <= sizes.maxVectors; ++vectors) {
      Tiling tiling{rows, vectors, lanes};
      if (rows * vectors + (rows > 1 ? vectors : 1) > registers)
        continue;
      if (double cycles = getCycles(sizes, tiling, target); cycles < bestCycles)
        std::tie(best, bestCycles) = std::pair(tiling, cycles);
    }

  int64_t rowBytes = std::max<int64_t>(sizes.rowFootprint.estimate() * sizes.lhsBytes, 1);
  int64_t rhsBytes = (sizes.depth * sizes.columns).estimate() * sizes.rhsBytes;
  bool rhsStaysNear = rhsBytes <= firstLevelBytes;
  int64_t blockRows = std::max(secondLevelBytes / rowBytes, minBlockRows);
  best.blockTiles = llvm::divideCeilSigned(
      rhsStaysNear ? firstLevelBytes / 3 / rowBytes + 1 : blockRows, best.rows);
  // Each block reads the right-hand side again, but threads that share a block pass its rows and
  // results between their caches, which costs several times as much.
  double depth = std::max(double(sizes.depth.estimate()), 1.0),
         columns = double(sizes.columns.estimate());
  double evenRows = std::min(depth * columns / (depth + columns) / 3, double(maxEvenRows));
  best.leastBlockTiles = std::max<int64_t>(std::lround(evenRows / best.rows), 1);
  best.prefetches = rhsBytes * sizes.batches.estimate(1) > secondLevelBytes;
  return best;
}

} // namespace tenon
