// The ops that combine many elements into each result. They accumulate in the wide types.
#include "compiler/reference/Algorithms.h"
#include "compiler/reference/Elements.h"
#include "compiler/reference/Kernels.h"

#include <cmath>

namespace tenon::reference {
namespace {

/// Sums and products of signed integers wrap, which in C++ only unsigned ones may.
template <typename Wide>
using Wrapping = std::conditional_t<std::integral<Wide>, uint64_t, Wide>;

/// The highest or lowest value of `type`.
template <typename Wide>
Wide getLimit(ElementType type, bool highest) {
  HostTensor limit(type, {});
  limit.set(0, highest ? INFINITY : type == ElementType::Bool ? 0 : -INFINITY);
  return loadAll<Wide>(limit)[0];
}

/// Calls `visit` with the identity of a reduction, in its wide type, and its combining function.
template <typename Visitor>
void visitReduction(Function function, ElementType type, Visitor visit) {
  visitWideType(type, [&]<typename Wide>(Wide) {
    if (function == Function::Add)
      return visit(Wrapping<Wide>(0), std::plus());
    if (function == Function::Mul)
      return visit(Wrapping<Wide>(1), std::multiplies());
    if constexpr (!std::same_as<Wide, Complex>) {
      bool isMin = function == Function::Min;
      visit(getLimit<Wide>(type, isMin),
            [&](Wide x, Wide y) { return (isMin ? x < y : x > y) || std::isnan(x) ? x : y; });
    }
  });
}

/// Lets `transform` change the elements of each group along `axes`.
void transformGroups(const HostTensor &input, Axes axes, HostTensor &result,
                     llvm::function_ref<void(std::vector<double> &)> transform) {
  Groups groups = Groups::alongAxes(input.getShape(), axes);
  std::vector<double> values = loadAll<double>(input), group(groups.members.size());
  for (int64_t start : groups.starts) {
    for (auto [value, member] : llvm::zip_equal(group, groups.members))
      value = values[start + member];
    transform(group);
    for (auto [value, member] : llvm::zip_equal(group, groups.members))
      values[start + member] = value;
  }
  store<double>(result, 0, values);
}

template <typename Wide>
void addScaled(Wide *__restrict sums, Wide scale, const Wide *row, int64_t count) {
  for (int64_t position = 0; position < count; ++position)
    sums[position] += scale * row[position];
}

template <typename Wide>
void multiplyMatrices(const HostTensor &lhs, const HostTensor &rhs, HostTensor &result) {
  int64_t rows = lhs.getShape().take_back(2)[0], depth = lhs.getShape().back();
  int64_t columns = rhs.getShape().back(), allRows = result.getElementCount() / columns;
  std::vector<Wide> a = loadAll<Wide>(lhs), b = loadAll<Wide>(rhs), sums;
  for (int64_t row : llvm::seq(allRows)) {
    sums.assign(columns, Wide());
    for (int64_t k : llvm::seq(depth))
      addScaled(sums.data(), a[row * depth + k], &b[(row / rows * depth + k) * columns], columns);
    store<Wide>(result, row * columns, sums);
  }
}

template <typename Wide>
void convolve(const HostTensor &input, const HostTensor &filter, const Groups &windows,
              int64_t groupCount, HostTensor &result) {
  int64_t filters = filter.getShape().back(), groupFilters = filters / groupCount;
  int64_t groupChannels = filter.getShape().take_back(2)[0];
  std::vector<Wide> x = loadAll<Wide>(input), weights = loadAll<Wide>(filter), sums;
  for (auto [position, start] : llvm::enumerate(windows.starts)) {
    sums.assign(filters, Wide());
    for (auto [tap, member] : llvm::enumerate(windows.members))
      for (int64_t group : llvm::seq(groupCount))
        for (int64_t channel : llvm::seq(groupChannels))
          addScaled(&sums[group * groupFilters],
                    x[start + member + group * groupChannels + channel],
                    &weights[(tap * groupChannels + channel) * filters + group * groupFilters],
                    groupFilters);
    store<Wide>(result, int64_t(position) * filters, sums);
  }
}

/// `inner` with a 1 for the batch axis before it and the channel axis after it.
Numbers surround(Axes inner) {
  Numbers all(inner.size() + 2, 1);
  llvm::copy(inner, all.begin() + 1);
  return all;
}

} // namespace

Groups Groups::alongAxes(Axes shape, Axes axes) {
  Numbers positions(shape), window(shape.size(), 1), ones = window;
  for (int64_t axis : axes)
    std::swap(positions[axis], window[axis]);
  return ofWindows(shape, positions, window, ones, ones);
}

Groups Groups::ofWindows(Axes shape, Axes positions, Axes window, Axes strides, Axes dilations) {
  auto inElements = [&](Axes steps) {
    Numbers scaled = getRowMajorStrides(shape);
    for (auto [stride, step] : llvm::zip_equal(scaled, steps))
      stride = int64_t(uint64_t(stride) * step);
    return scaled;
  };
  return {listOffsets(positions, inElements(strides)), listOffsets(window, inElements(dilations))};
}

void evaluateReduction(Function function, const HostTensor &input, const Groups &groups,
                       HostTensor &result) {
  visitReduction(function, input.getElementType(), [&]<typename Wide>(Wide identity, auto combine) {
    std::vector<Wide> values = loadAll<Wide>(input), totals(groups.starts.size(), identity);
    for (auto [total, start] : llvm::zip_equal(totals, groups.starts))
      for (int64_t member : groups.members)
        total = combine(total, values[start + member]);
    store<Wide>(result, 0, totals);
  });
}

void evaluateScatter(Function function, const HostTensor &input, const HostTensor &updates,
                     ArrayRef<int64_t> offsets, HostTensor &result) {
  visitReduction(function, input.getElementType(), [&]<typename Wide>(Wide, auto combine) {
    std::vector<Wide> values = loadAll<Wide>(input);
    for (auto [offset, update] : llvm::zip_equal(offsets, loadAll<Wide>(updates)))
      values[offset] = combine(values[offset], update);
    store<Wide>(result, 0, values);
  });
}

void evaluateScan(ScanOp op, const HostTensor &input, HostTensor &result) {
  Groups groups = Groups::alongAxes(input.getShape(), int64_t(op.getAxis()));
  if (op.getReversed())
    std::ranges::reverse(groups.members);
  bool exclusive = op.getExclusive();
  visitReduction(op.getFunction(), input.getElementType(),
                 [&]<typename Wide>(Wide identity, auto combine) {
                   std::vector<Wide> values = loadAll<Wide>(input);
                   for (int64_t start : groups.starts) {
                     Wide total = identity;
                     for (int64_t member : groups.members) {
                       Wide before = std::exchange(total, combine(total, values[start + member]));
                       values[start + member] = exclusive ? before : total;
                     }
                   }
                   store<Wide>(result, 0, values);
                 });
}

void evaluateSoftmax(SoftmaxOp op, const HostTensor &input, HostTensor &result) {
  transformGroups(input, int64_t(op.getAxis()), result, [&](std::vector<double> &values) {
    // A NaN need not win here: it reaches every result through the sum.
    double largest = -INFINITY, sum = 0;
    for (double value : values)
      largest = std::max(largest, value);
    for (double value : values)
      sum += std::exp(value - largest);
    bool isLog = op.getLog();
    for (double &value : values)
      value = isLog ? value - largest - std::log(sum) : std::exp(value - largest) / sum;
  });
}

void evaluateNormalize(NormalizeOp op, const HostTensor &input, HostTensor &result) {
  double epsilon = op.getEpsilon().convertToDouble();
  transformGroups(input, op.getAxes(), result, [&](std::vector<double> &values) {
    auto count = double(values.size());
    double mean = op.getCentered() ? llvm::sum_of(values) / count : 0, squares = 0;
    for (double &value : values) {
      value -= mean;
      squares += value * value;
    }
    for (double &value : values)
      value /= std::sqrt(squares / count + epsilon);
  });
}

void evaluateMatMul(const HostTensor &lhs, const HostTensor &rhs, HostTensor &result) {
  visitWideType(result.getElementType(),
                [&]<typename Wide>(Wide) { multiplyMatrices<Wrapping<Wide>>(lhs, rhs, result); });
}

void evaluateConv(ConvOp op, const HostTensor &input, const HostTensor &filter,
                  HostTensor &result) {
  Numbers positions(result.getShape());
  positions.back() = 1;
  Groups windows =
      Groups::ofWindows(input.getShape(), positions, surround(filter.getShape().drop_back(2)),
                        surround(op.getStrides()), surround(op.getDilations()));
  visitWideType(result.getElementType(), [&]<typename Wide>(Wide) {
    convolve<Wrapping<Wide>>(input, filter, windows, int64_t(op.getGroups()), result);
  });
}

} // namespace tenon::reference
