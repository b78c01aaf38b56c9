// Picks the tiling that a model of a large GPU takes the fewest cycles for. Large products want
// large tiles, which reuse more of what they load. Small ones want many small tiles and deep
// stages, because each stage waits for memory once.
#include "compiler/codegen/gpu/Tiling.h"

#include "compiler/codegen/gpu/Kernel.h"

namespace tenon::gpu {
namespace {

// Of one processor.
constexpr double warpThreads = 32, issuesPerCycle = 4, cacheBytesPerCycle = 24;
constexpr double registerCount = 65536, sharedCapacity = 128 << 10;
// In cycles.
constexpr double memoryLatency = 600, barrierLatency = 60;
/// The instructions that it takes to address, load and stage one vector.
constexpr double fetchInstructions = 16;
constexpr int64_t maxFetchedVectors = 8, maxUnrolledProducts = 512;

/// What every WebGPU device, and every OpenCL device of the full profile, has.
int64_t getSharedLimit(Device device) { return device == Device::WebGpu ? 16 << 10 : 32 << 10; }

int64_t getSharedBytes(const Product &product, const Tiling &tiling) {
  int64_t stage = 0;
  for (size_t side : {0, 1})
    stage += tiling.getStageSize(side, product.runsAlongDepth[side]);
  return std::max(stage * tiling.buffers, tiling.getExchangeSize()) * product.elementBytes;
}

/// By each thread, for each stage.
int64_t countFetchedVectors(const Tiling &tiling) {
  int64_t count = 0;
  for (size_t side : {0, 1})
    count += llvm::divideCeilSigned(tiling.getExtent(side) * tiling.getDepth() / tileVector,
                                    tiling.getThreadCount());
  return count;
}

double estimateCycles(const Product &product, const Tiling &tiling) {
  auto divide = [](double a, double b) { return std::ceil(a / b); };
  auto [rows, columns] = tiling.perThread;
  double threads = tiling.getThreadCount(), warps = threads / warpThreads;
  double fetches = countFetchedVectors(tiling);
  double reads = double((rows + columns) * tiling.steps) / tileVector;
  double instructions = double(rows * columns * tiling.steps) + reads + fetches * fetchInstructions;
  double bytes = (tiling.getExtent(0) + tiling.getExtent(1)) * tiling.getDepth() * 4;
  // The cycles for which one stage of one workgroup occupies its processor's scarcest part.
  double busy = std::max({warps * instructions / issuesPerCycle,
                          warps * (reads * 2.5 + fetches * 8), bytes / cacheBytesPerCycle});
  double alone = std::max({memoryLatency, instructions * 1.5, busy}) +
                 barrierLatency * double(3 - tiling.buffers) + fetches * fetchInstructions * 2;

  double groups = product.batches;
  for (size_t side : {0, 1})
    groups *= divide(product.extents[side], tiling.getExtent(side));
  double registers = double(rows * columns + (rows + columns) * tileVector) + fetches * 6 + 24;
  double room = std::floor(std::min(registerCount / (registers * threads),
                                    sharedCapacity / double(getSharedBytes(product, tiling))));
  double queued = divide(groups, processorCount), resident = std::clamp(room, 1., queued);
  double stage = std::max(alone, resident * busy + barrierLatency);
  double ending = 2 * memoryLatency + resident * warps * double(rows * columns) * 3 +
                  (tiling.slices > 1 ? 4 * barrierLatency + 8 * double(tiling.slices) : 0);
  return queued / resident * (divide(product.depth, tiling.getDepth()) * stage + ending);
}

} // namespace

Tiling chooseTiling(const Product &product, Device device) {
  Tiling best{};
  double fewest = HUGE_VAL;
  auto consider = [&](Tiling tiling) {
    if (tiling.slices < 1 || countFetchedVectors(tiling) > maxFetchedVectors ||
        tiling.perThread[0] * tiling.perThread[1] * tiling.steps > maxUnrolledProducts ||
        getSharedBytes(product, tiling) > getSharedLimit(device))
      return;
    if (double cycles = estimateCycles(product, tiling); cycles < fewest)
      std::tie(best, fewest) = std::pair(tiling, cycles);
  };
  for (Tiling::Pair perThread : {Tiling::Pair{4, 4}, {8, 4}, {8, 8}})
    for (int64_t threads : {groupThreads / 4, groupThreads / 2, groupThreads})
      for (int64_t down = 1; down <= 32; down *= 2)
        for (int64_t across = 2; across <= 32; across *= 2)
          for (int64_t steps : {4, 8, 16, 32})
            for (int64_t buffers : {1, 2})
              consider({perThread, {down, across}, threads / (down * across), steps, buffers});
  return best;
}

} // namespace tenon::gpu
