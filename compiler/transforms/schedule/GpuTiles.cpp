// Picks the tiling that a model of a large GPU takes the fewest cycles for. Large products want
// large tiles, which reuse more of what they load. Small ones want many small tiles and deep
// stages, because each stage waits for memory once.
#include "compiler/dialect/Estimator.h"
#include "compiler/transforms/schedule/Schedules.h"

namespace tenon {
namespace {

// Of one processor.
constexpr double issuesPerCycle = 4, cacheBytesPerCycle = 24;
// In cycles.
constexpr double memoryLatency = 600, barrierLatency = 60;
/// The instructions that it takes to address, load and stage one vector.
constexpr double fetchInstructions = 16;
constexpr int64_t maxFetchedVectors = 8, maxUnrolledProducts = 512;

struct Problem {
  int64_t batches;
  WorkgroupShape::Pair extents;
  int64_t depth, elementBytes;
  std::array<bool, 2> runsAlongDepth;
};

int64_t getSharedBytes(const Problem &product, const WorkgroupShape &tiling) {
  int64_t stage = 0;
  for (size_t side : {0, 1})
    stage += tiling.getStageSize(side, product.runsAlongDepth[side]);
  return std::max(stage * tiling.buffers, tiling.getExchangeSize()) * product.elementBytes;
}

/// By each thread, for each stage.
int64_t countFetchedVectors(const WorkgroupShape &tiling) {
  int64_t count = 0;
  for (size_t side : {0, 1})
    count += llvm::divideCeilSigned(tiling.getExtent(side) * tiling.getDepth() / tileVector,
                                    tiling.getThreadCount());
  return count;
}

double estimateCycles(const Problem &product, const WorkgroupShape &tiling, GpuAttr gpu) {
  auto divide = [](double a, double b) { return std::ceil(a / b); };
  auto [rows, columns] = tiling.perThread;
  double threads = tiling.getThreadCount(), warps = threads / double(gpu.getWarp());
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
  double room = std::floor(
      std::min(double(gpu.getRegisters()) / (registers * threads),
               double(gpu.getSharedCapacity()) / double(getSharedBytes(product, tiling))));
  double queued = divide(groups, double(gpu.getProcessors())),
         resident = std::clamp(room, 1., queued);
  double stage = std::max(alone, resident * busy + barrierLatency);
  double ending = 2 * memoryLatency + resident * warps * double(rows * columns) * 3 +
                  (tiling.slices > 1 ? 4 * barrierLatency + 8 * double(tiling.slices) : 0);
  return queued / resident * (divide(product.depth, tiling.getDepth()) * stage + ending);
}

WorkgroupShape chooseShape(const Problem &product, GpuAttr gpu) {
  WorkgroupShape best{};
  double fewest = HUGE_VAL;
  auto consider = [&](WorkgroupShape tiling) {
    if (tiling.slices < 1 || countFetchedVectors(tiling) > maxFetchedVectors ||
        tiling.perThread[0] * tiling.perThread[1] * tiling.steps > maxUnrolledProducts ||
        getSharedBytes(product, tiling) > gpu.getSharedLimit())
      return;
    if (double cycles = estimateCycles(product, tiling, gpu); cycles < fewest)
      std::tie(best, fewest) = std::pair(tiling, cycles);
  };
  for (WorkgroupShape::Pair perThread : {WorkgroupShape::Pair{4, 4}, {8, 4}, {8, 8}})
    for (int64_t threads : {64, 128, 256})
      for (int64_t down = 1; down <= 32; down *= 2)
        for (int64_t across = 2; across <= 32; across *= 2)
          for (int64_t steps : {4, 8, 16, 32})
            for (int64_t buffers : {1, 2})
              consider({perThread, {down, across}, threads / (down * across), steps, buffers});
  return best;
}

} // namespace

// Dynamic shapes get a choice for the least extents, for the usual ones and for some between, and
// the size of a call picks one.
SmallVector<mlir::Attribute> chooseWorkgroups(const Matrices &matrices, GpuAttr gpu) {
  Estimator estimate(matrices.contraction);
  SmallVector<mlir::Attribute> choices;
  int64_t previous = 0;
  for (int64_t extent : {int64_t(1), int64_t(12), Estimator::defaultExtent}) {
    auto measure = [&](const Expr &size) {
      return std::max({size.evaluateAt(extent),
                       extent == Estimator::defaultExtent ? estimate(size) : 0, int64_t(1)});
    };
    WorkgroupShape shape =
        chooseShape({measure(matrices.batches),
                     {measure(matrices.rows), measure(matrices.columns)},
                     std::max<int64_t>(estimate(product(matrices.contraction.getDepth())), 1),
                     getByteSize(getComputeType(elementTypeOf(matrices.contraction))),
                     matrices.findRunsAlongDepth()},
                    gpu);
    int64_t results = measure(matrices.batches * matrices.rows * matrices.columns);
    if (choices.empty() || WorkgroupShape::of(cast<WorkgroupAttr>(choices.back())) != shape)
      choices.push_back(WorkgroupAttr::get(
          gpu.getContext(), int64_t(std::sqrt(double(previous) * double(results))),
          shape.perThread[0], shape.perThread[1], shape.threads[0], shape.threads[1], shape.slices,
          shape.steps, shape.buffers));
    previous = results;
  }
  return choices;
}

} // namespace tenon
