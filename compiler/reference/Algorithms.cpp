// Sorting and suppression, as their definitions read.
#include "compiler/reference/Algorithms.h"

#include "compiler/reference/Elements.h"

#include <cfloat>
#include <cmath>
#include <numeric>

namespace tenon::reference {
namespace {

/// The positions of `keys`, best first and otherwise in order.
template <typename Key>
std::vector<int32_t> rank(ArrayRef<Key> keys, bool largest) {
  std::vector<int32_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](int32_t a, int32_t b) {
    return keys[a] == keys[b] ? a < b : largest ? keys[a] > keys[b] : keys[a] < keys[b];
  });
  return order;
}

llvm::Error evaluateSort(SortOp op, const HostTensor &input, HostTensor &result) {
  int64_t length = input.getShape().back(), count = result.getShape().back();
  if (count > length)
    return makeError("cannot pick {0} of {1} elements", count, length);
  visitWideType(input.getElementType(), [&]<typename Wide>(Wide) {
    if constexpr (!std::same_as<Wide, Complex>) {
      std::vector<Wide> keys(length);
      for (int64_t row : llvm::seq(result.getElementCount() / count)) {
        load<Wide>(input, row * length, keys);
        if constexpr (std::floating_point<Wide>)
          std::ranges::replace_if(keys, [](Wide key) { return std::isnan(key); }, INFINITY);
        std::copy_n(rank<Wide>(keys, op.getLargest()).begin(), count,
                    result.getMutableData<int32_t>() + row * count);
      }
    }
  });
  return llvm::Error::success();
}

// Unlike std::min and std::max, these give their second operand if either is NaN.
float lesser(float a, float b) { return a < b ? a : b; }
float greater(float a, float b) { return a > b ? a : b; }

/// Overlaps are measured in f32, as every runtime does, so that a close call goes the same way.
struct Box {
  explicit Box(const float *corners)
      : top(lesser(corners[0], corners[2])), left(lesser(corners[1], corners[3])),
        bottom(greater(corners[0], corners[2])), right(greater(corners[1], corners[3])),
        area((bottom - top) * (right - left)) {}

  float measureOverlap(const Box &other) const {
    float height = greater(lesser(bottom, other.bottom) - greater(top, other.top), 0);
    float width = greater(lesser(right, other.right) - greater(left, other.left), 0);
    float common = height * width;
    return common / (area + other.area - common);
  }

  float top, left, bottom, right, area;
};

void evaluateSuppression(ArrayRef<HostTensor> operands, HostTensor &result) {
  int64_t classes = result.getShape()[1], most = result.getShape()[2];
  int64_t count = operands[1].getShape()[2], limit = std::min(operands[3].getInteger(0), most);
  bool hasThreshold = operands.size() > 4;
  double overlap = operands[2].getDouble(0);
  double floor = hasThreshold ? operands[4].getDouble(0) : -FLT_MAX;
  auto *numbers = result.getMutableData<int32_t>();
  std::fill_n(numbers, result.getElementCount(), -1);
  std::vector<double> scores(count);
  for (int64_t row : llvm::seq(result.getElementCount() / most)) {
    load<double>(operands[1], row * count, scores);
    std::ranges::replace_if(scores, [&](double score) { return !(score > floor); }, -INFINITY);
    std::vector<Box> kept;
    for (int32_t number : rank<double>(scores, /*largest=*/true)) {
      if (std::ssize(kept) >= limit || (hasThreshold && scores[number] == -INFINITY))
        break;
      Box box(operands[0].getData<float>() + (row / classes * count + number) * 4);
      if (llvm::any_of(kept, [&](const Box &other) { return box.measureOverlap(other) > overlap; }))
        continue;
      numbers[row * most + std::ssize(kept)] = number;
      kept.push_back(box);
    }
  }
}

} // namespace

llvm::Error evaluateAlgorithm(Algorithm op, ArrayRef<HostTensor> operands, HostTensor &result) {
  if (auto sort = dyn_cast<SortOp>(*op))
    return evaluateSort(sort, operands[0], result);
  if (auto scan = dyn_cast<ScanOp>(*op))
    evaluateScan(scan, operands[0], result);
  else
    evaluateSuppression(operands, result);
  return llvm::Error::success();
}

} // namespace tenon::reference
