// Finds the weights that are too large for 16-bit sums, and gives them steps of their own. Trained
// weights are mostly far smaller than the largest, which sets their scale, so these are few.
#include "compiler/transforms/narrow/ShortSums.h"

#include <cstring>

namespace tenon::narrow {
namespace {

constexpr int64_t laneBytes = 4, panelColumns = 16, panelStepBytes = panelColumns * laneBytes;
/// Spilled steps make the weights larger, and CPUs that have no use for them still have to do them.
constexpr double maxSpilledAlone = 0.25, maxSpilledBesideDots = 0.125;

/// One step of a panel. Each two neighbours meet in one 16-bit sum.
using Step = std::array<int8_t, panelStepBytes>;
constexpr size_t pairCount = panelStepBytes / 2;

/// Longer runs gain little, and are unrolled.
constexpr int64_t maxRun = 8;
/// A kernel keeps a vector for each run on its stack.
constexpr int64_t maxRuns = 320;
/// The estimate looks at about this many steps.
constexpr int64_t sampledSteps = 4096;

// Costs are vector instructions for one vector's step, with its share of the broadcasts. Pairs of
// i16 take two rounds and widen the weights. A spilled step also has to be looked up.
constexpr double wideStepCost = 5.3, shortStepCost = 2.5, spilledStepCost = 4.5;

struct SpilledStep {
  int32_t position;
  Step weights;
};

bool saturates(const Step &step, size_t pair) {
  return std::abs(step[2 * pair] + step[2 * pair + 1]) > EncodingAttr::maxPairWeight;
}

int getWeight(const Step &step, size_t pair) {
  return std::abs(step[2 * pair]) + std::abs(step[2 * pair + 1]);
}

/// Moves a step's weights out, but for the smaller of each two that would saturate together.
Step takeWeights(Step &step) {
  Step taken = std::exchange(step, {});
  for (size_t pair : llvm::seq(pairCount))
    if (saturates(taken, pair)) {
      size_t smaller = 2 * pair + (std::abs(taken[2 * pair + 1]) < std::abs(taken[2 * pair]));
      std::swap(step[smaller], taken[smaller]);
    }
  return taken;
}

/// The step to take out of a run next: one that saturates, or else the one that does most to
/// overflow it.
std::optional<size_t> findWorstStep(ArrayRef<Step> run) {
  std::array<int, pairCount> excess;
  excess.fill(-EncodingAttr::maxRunWeight);
  for (auto [position, step] : llvm::enumerate(run)) {
    bool isBad = false;
    for (size_t pair = 0; pair < pairCount; ++pair) {
      isBad |= saturates(step, pair);
      excess[pair] += getWeight(step, pair);
    }
    if (isBad)
      return position;
  }
  if (run.size() == 1 || *llvm::max_element(excess) <= 0)
    return std::nullopt;
  auto getRelief = [&](const Step &step) {
    int relief = 0;
    for (size_t pair = 0; pair < pairCount; ++pair)
      relief += std::min(std::max(excess[pair], 0), getWeight(step, pair));
    return relief;
  };
  return std::ranges::max_element(run, {}, getRelief) - run.begin();
}

void spillPanel(llvm::MutableArrayRef<Step> panel, int64_t run, std::vector<SpilledStep> &spilled) {
  for (size_t start = 0; start < panel.size(); start += run)
    while (std::optional<size_t> worst = findWorstStep(panel.slice(start, run)))
      spilled.push_back({int32_t(start + *worst), takeWeights(panel[start + *worst])});
}

} // namespace

std::optional<int64_t> chooseRun(const HostTensor &weights, int64_t laneSteps, bool isBesideDots) {
  double maxSpilled = isBesideDots ? maxSpilledBesideDots : maxSpilledAlone;
  int64_t columns = weights.getShape().back();
  int64_t steps = weights.getElementCount() / columns / laneBytes;
  int64_t panels = llvm::divideCeilSigned(columns, panelColumns);
  int64_t samples = std::clamp<int64_t>(sampledSteps / steps, 1, panels);
  std::vector<Step> sample(samples * steps);
  for (int64_t number : llvm::seq(samples)) {
    int64_t first = number * panels / samples * panelColumns;
    for (int64_t row : llvm::seq(steps * laneBytes))
      for (int64_t column : llvm::seq(std::min(panelColumns, columns - first)))
        sample[number * steps + row / laneBytes][column * laneBytes + row % laneBytes] =
            weights.getData<int8_t>()[row * columns + first + column];
  }

  std::optional<int64_t> best;
  double bestCost = wideStepCost;
  for (int64_t run : llvm::seq_inclusive<int64_t>(1, maxRun)) {
    if (laneSteps % run != 0 || (run > 1 && steps / run > maxRuns))
      continue;
    std::vector<Step> copy = sample;
    std::vector<SpilledStep> spilled;
    spillPanel({copy.data(), copy.size()}, run, spilled);
    double share = double(spilled.size()) / double(sample.size());
    // A run ends by widening its sums and adding them to those in memory. Single steps keep theirs
    // in registers, but wait for the multipliers.
    if (double cost =
            shortStepCost + (run == 1 ? 1.4 : 2.2 / double(run)) + share * spilledStepCost;
        cost < bestCost && share <= maxSpilled)
      std::tie(best, bestCost) = std::pair(run, cost);
  }
  return best;
}

SmallVector<HostTensor> spillLargeWeights(HostTensor &panels, int64_t run) {
  llvm::MutableArrayRef steps(reinterpret_cast<Step *>(panels.getMutableData()),
                              panels.getElementCount() / panelStepBytes);
  size_t length = panels.getShape().take_back(3)[0];
  std::vector<SpilledStep> spilled;
  std::vector<int32_t> starts{0};
  for (size_t first = 0; first < steps.size(); first += length) {
    spillPanel(steps.slice(first, length), run, spilled);
    starts.push_back(int32_t(spilled.size()));
  }
  if (spilled.empty())
    return {};

  // Layers of one shape then tend to get the same capacity, and so share a kernel.
  auto capacity = int64_t(llvm::alignTo(spilled.size(), steps.size() / 64 + 1));
  HostTensor weights(ElementType::I8, {capacity, panelColumns, laneBytes}),
      positions(ElementType::I32, capacity);
  for (auto [number, step] : llvm::enumerate(spilled)) {
    llvm::copy(step.weights, weights.getMutableData<int8_t>() + number * panelStepBytes);
    positions.getMutableData<int32_t>()[number] = step.position;
  }
  return {weights, positions,
          HostTensor::from<int32_t>(ElementType::I32, std::ssize(starts), starts)};
}

} // namespace tenon::narrow
