// Computes convolutions with fewer multiplications where a cost model says that this pays: a
// transform of the input, one matmul for each element of a patch, and a transform back. A stride
// becomes channels first: each phase of the input meets its own phase of the filter.
#include "compiler/transforms/layout/Winograd.h"

#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Compounds.h"
#include "compiler/dialect/Constants.h"
#include "compiler/dialect/Estimator.h"
#include "compiler/dialect/Reducing.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/Sensitivity.h"
#include "compiler/transforms/layout/SharedPanels.h"
#include "compiler/transforms/layout/Views.h"

#include "llvm/Support/xxhash.h"

namespace tenon {

#define GEN_PASS_DEF_APPLYWINOGRAD
#include "compiler/transforms/Passes.h.inc"

namespace {

using Tile = SmallVector<int64_t>;

// All variants share the weights, so the model is of a core halfway between AVX2 and AVX-512.
constexpr double productsPerCycle = 20, weightBytesPerCycle = 6, transformedPerCycle = 2.5;
/// The method loses accuracy and makes the weights larger, so a small gain is not worth having.
constexpr double minSpeedUp = 1.2;
constexpr int64_t maxGrowth = 4;
/// With fewer channels, the transforms leave their vectors partly empty.
constexpr int64_t minChannels = 8;
/// A transform is straight-line code over all the planes.
constexpr int64_t maxPlanes = 64;
/// Weights count as whole numbers if their unit is at least the largest divided by this.
constexpr float gridSteps = 4096;

/// A filter as the transforms see it, with a stride of 1.
struct Filter {
  Filter(ArrayRef<int64_t> shape, ArrayRef<int64_t> strides)
      : channels(shape[strides.size()] * countElements(strides)), columns(shape.back()) {
    for (auto [weights, stride] : llvm::zip(shape, strides))
      window.push_back(llvm::divideCeilSigned(weights, stride));
  }

  SmallVector<int64_t> window;
  int64_t channels, columns;
};

/// A tile of all ones stands for the direct method.
double estimateCycles(Operation *conv, const ConvolutionShape &shape, const Filter &filter,
                      ArrayRef<int64_t> tile) {
  ShapeRef result = shape.result;
  auto tiles = double(estimate(result[0], conv));
  for (auto [extent, results] : llvm::zip(result.drop_front(), tile))
    tiles *= double(llvm::divideCeilSigned(std::max<int64_t>(estimate(extent, conv), 1), results));
  // Transforms are twice as fast while their planes stay in the second-level cache.
  double maxCachedElements = double(getTarget(conv).getCaches().getSecond()) / 3;
  auto planes = double(countElements(getPatchShape(tile, filter.window)));
  double weights = planes * double(filter.channels * filter.columns);
  double computing = weights * tiles / productsPerCycle;
  double fetching = weights * sizeof(float) / weightBytesPerCycle;
  double transformed = planes * tiles * double(filter.channels + filter.columns);
  // Prefetching hides most of the shorter of the two. A call that packs its weights passes over
  // them once more, and one that transforms them several times.
  return std::max(computing, fetching) + std::min(computing, fetching) / 3 +
         (shape.transformsFilter ? (countElements(tile) == 1 ? 1 : 5) * fetching : 0) +
         (countElements(tile) == 1
              ? 0
              : transformed / transformedPerCycle / (transformed <= maxCachedElements ? 2 : 1));
}

/// Whether a direct sum has a property that the method would lose. Weights of one sign keep the
/// sign of their input, weights on a coarse grid sum whole numbers exactly, and an infinite weight
/// would spread to all the others.
bool needsDirectSums(const HostTensor &filter) {
  ArrayRef weights(filter.getData<float>(), filter.getElementCount());
  size_t columns = filter.getShape().back();
  std::vector<uint8_t> signs(columns);
  float largest = 0;
  for (auto [position, weight] : llvm::enumerate(weights)) {
    if (!std::isfinite(weight))
      return true;
    signs[position % columns] |= weight > 0 ? 1 : weight < 0 ? 2 : 0;
    largest = std::max(largest, std::abs(weight));
  }
  double unit = std::exp2(std::floor(std::log2(double(largest) / gridSteps)));
  return llvm::any_of(signs, [](uint8_t found) { return found == 1 || found == 2; }) ||
         largest == 0 ||
         llvm::all_of(weights, [&](float weight) { return std::fmod(weight, unit) == 0; });
}

/// What the square of each channel of the stacked input counts for in a pixel's energy: that of its
/// largest weight, as a share of the largest of all.
HostTensor weighChannels(const HostTensor &filter, ArrayRef<int64_t> strides) {
  int64_t columns = filter.getShape().back(), channels = filter.getShape()[strides.size()];
  std::vector<float> largest(channels);
  for (int64_t position : llvm::seq(filter.getElementCount())) {
    float &entry = largest[position / columns % channels];
    entry = std::max(entry, std::abs(filter.getData<float>()[position]));
  }
  HostTensor shares(ElementType::F32, channels * countElements(strides));
  double most = *llvm::max_element(largest);
  for (int64_t channel : llvm::seq(shares.getElementCount()))
    shares.set(channel, std::pow(largest[channel % channels] / most, 2));
  return shares;
}

/// The weights for one tap and channel of `filter`; null where its phase has no such tap.
const float *findWeights(const HostTensor &weights, const Filter &filter, ArrayRef<int64_t> strides,
                         int64_t tap, int64_t channel) {
  ArrayRef<int64_t> shape = weights.getShape();
  int64_t step = shape[strides.size()], phase = channel / step, row = channel % step;
  for (size_t axis : llvm::reverse(llvm::seq(strides.size()))) {
    int64_t position = tap % filter.window[axis] * strides[axis] + phase % strides[axis];
    if (position >= shape[axis])
      return nullptr;
    row += position * step;
    step *= shape[axis];
    tap /= filter.window[axis];
    phase /= strides[axis];
  }
  return weights.getData<float>() + row * filter.columns;
}

/// Multiplies each of the blocks that `values` consists of by `matrix`, from the left.
std::vector<double> multiply(const WinogradMatrices::Matrix &matrix, ArrayRef<double> values,
                             size_t width) {
  size_t depth = matrix[0].size();
  std::vector<double> results(values.size() / depth * matrix.size());
  for (double *sums = results.data(); !values.empty(); values = values.drop_front(depth * width))
    for (ArrayRef<double> factors : matrix) {
      for (auto [row, factor] : llvm::enumerate(factors))
        for (size_t column = 0; factor != 0 && column < width; ++column)
          sums[column] += factor * values.data()[row * width + column];
      sums += width;
    }
  return results;
}

/// Gives [planes, channels, columns]. The arithmetic is in f64, so each weight is rounded once.
HostTensor transformWeights(const HostTensor &weights, ArrayRef<int64_t> strides,
                            ArrayRef<int64_t> tile) {
  Filter filter(weights.getShape(), strides);
  int64_t planes = countElements(getPatchShape(tile, filter.window)), columns = filter.columns;
  SmallVector<WinogradMatrices::Matrix> matrices;
  for (auto [results, taps] : llvm::zip(tile, filter.window))
    matrices.push_back(WinogradMatrices(results, taps).filter);

  HostTensor transformed(ElementType::F32, {planes, filter.channels, columns});
  for (int64_t channel : llvm::seq(filter.channels)) {
    std::vector<double> values(countElements(filter.window) * columns);
    for (int64_t tap : llvm::seq(countElements(filter.window)))
      if (const float *row = findWeights(weights, filter, strides, tap, channel))
        std::copy_n(row, columns, &values[tap * columns]);
    for (auto [axis, matrix] : llvm::enumerate(matrices))
      values = multiply(matrix, values,
                        countElements(ArrayRef(filter.window).drop_front(axis + 1)) * columns);
    for (int64_t plane : llvm::seq(planes))
      std::copy_n(&values[plane * columns], columns,
                  transformed.getMutableData<float>() +
                      (plane * filter.channels + channel) * columns);
  }
  return transformed;
}

/// The start of `input`, as `shape`: the elements of each stride side by side, as channels.
Value stackPhases(GraphBuilder &graph, Value input, ArrayRef<int64_t> strides, ShapeRef shape) {
  Shape used(shapeOf(input)), padded = used, split{shape.front()};
  SmallVector<int64_t> order{0}, phases;
  for (auto [axis, stride] : llvm::enumerate(strides)) {
    used[axis + 1] = shape[axis + 1] * stride;
    // The input may have this many elements after the last window.
    padded[axis + 1] = used[axis + 1] + stride - 1;
    order.push_back(std::ssize(split));
    phases.push_back(std::ssize(split) + 1);
    split.append({shape[axis + 1], stride});
  }
  order.append(phases);
  order.push_back(std::ssize(split));
  split.push_back(used.back());
  if (ShapeRef(padded) != shapeOf(input))
    input = extendWithZeros(graph, input, padded);
  if (countElements(strides) == 1)
    return input;
  input = graph.slice(input, Shape(used.size(), 0), SmallVector<int64_t>(used.size(), 1), used);
  return graph.reshape(graph.transpose(graph.reshape(input, split), order), shape);
}

/// What stands for a filter.
struct Weights {
  Value transformed, direct, channelShares;
};

/// The same for a filter of stride 1 that only a call knows, as in training. Where it needs direct
/// sums the shares are NaN, so that every tile fails its test.
Weights transformInCall(GraphBuilder &graph, Value filter, ArrayRef<int64_t> window,
                        ArrayRef<int64_t> tile) {
  using enum Function;
  Value direct = filter.getDefiningOp<View>() ? copyDensely(filter) : filter;
  graph.getOpBuilder().setInsertionPointAfterValue(direct);
  Value taps = mergeAxes(graph, direct, 0, std::ssize(window));
  Value ofChannels = graph.reduce(Max, graph.map(Abs, {taps}), {0, 2}),
        largest = graph.reduce(Max, ofChannels, 1);
  Value lowest = graph.reduce(Min, taps, {0, 1}), highest = graph.reduce(Max, taps, {0, 1});
  Value hasOneSign = graph.map(Ne, {graph.map(Lt, {lowest, 0}), graph.map(Gt, {highest, 0})});
  Value exponent = graph.map(And, {graph.bitCast(largest, ElementType::I32), 0x7f800000});
  Value steps = graph.mul(taps, graph.div(gridSteps, graph.bitCast(exponent, ElementType::F32)));
  Value offGrid =
      reduceAll(graph, Max, graph.map(Abs, {graph.sub(steps, graph.map(Round, {steps}))}));
  Value isDirect = graph.map(Or, {reduceAll(graph, Max, hasOneSign), graph.map(Eq, {offGrid, 0})});
  // So they are for a largest weight that is 0 or not finite.
  Value shares = flatten(graph, graph.div(ofChannels, largest));
  Value planes =
      graph.matmul(combineMatrices(graph, tile, window, &WinogradMatrices::filter, false),
                   mergeAxes(graph, taps, 1, 2));
  return {reshapeAxes(graph, planes, 1, 1, shapeOf(taps).drop_front()), direct,
          graph.select(isDirect, NAN, graph.mul(shares, shares))};
}

void rewrite(ConvOp conv, ArrayRef<int64_t> window, ArrayRef<int64_t> tile,
             const Weights &weights) {
  Value transformed = weights.transformed;
  mlir::OpBuilder builder(conv);
  GraphBuilder graph(builder, conv.getLoc());
  Shape padded(shapeOf(conv));
  padded.back() = shapeOf(transformed)[1];
  Shape planes = padded;
  for (auto [axis, results, taps] : llvm::enumerate(tile, window)) {
    planes[axis + 1] = ceilDiv(planes[axis + 1], results);
    padded[axis + 1] = planes[axis + 1] * results + taps - 1;
  }
  planes.insert(planes.begin(), shapeOf(transformed)[0]);
  Value input = stackPhases(graph, conv.getInput(), conv.getStrides(), padded);
  // The transform walks along channels.
  if (input.getDefiningOp<View>())
    input = CopyOp::create(builder, conv.getLoc(), input.getType(), input);
  Value energy =
      graph.reduce(Function::Add, graph.mul(graph.mul(input, weights.channelShares), input), -1);
  auto patches = WinogradInputOp::create(builder, conv.getLoc(), conv.getType().withShape(planes),
                                         input, window, tile, StorageAttr());
  Value products = graph.matmul(
      patches,
      graph.unsqueeze(transformed, llvm::to_vector(llvm::seq<int64_t>(1, rankOf(patches) - 2))));
  ContractOp contraction = ContractOp::replace(products.getDefiningOp());
  // All planes of a tile lie together, so that each thread has one run of memory. A transform
  // touches them all at once, so planes and tiles must not fall into the same sets of the cache.
  auto order = llvm::to_vector(llvm::seq(rankOf(patches)));
  std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  auto storage = StorageAttr::get(conv.getContext(), builder.getDenseI64ArrayAttr(order),
                                  /*skewed_axes=*/2, getTarget(conv).getCaches().getLine());
  patches.setStorageAttr(storage);
  contraction.setStorageAttr(storage);
  auto result = WinogradOutputOp::create(builder, conv.getLoc(), conv.getType(), contraction, input,
                                         energy, weights.direct, window, tile, conv.getStrides());
  conv.replaceAllUsesWith(result.getResult());
}

struct ApplyWinogradPass : impl::ApplyWinogradBase<ApplyWinogradPass> {
  void runOnOperation() override {
    TargetAttr target = requireTarget(getOperation());
    if (!target)
      return signalPassFailure();
    // The method multiplies the size of weights, for which a microcontroller has no room.
    if (target.getGpu() || target.isMicrocontroller())
      return;
    for (FuncOp function : getOperation().getOps<FuncOp>()) {
      Sensitivity sensitivity;
      SmallVector<ConvOp> convs;
      // Large filters are stored once, so the passes of a gradient take them in the model's form.
      followsModel = getRole(function) != Role::Model && hasLargeWeights(function);
      function.walk([&](ConvOp conv) {
        if (!isCandidate(conv))
          return;
        if (!(followsModel && isTransformed(conv.getFilter())) &&
            sensitivity.meets(conv, Sensitivity::Step | Sensitivity::Pole))
          return remark(conv, "Winograd's method is not used: a rounding, a comparison, a root or "
                              "a divisor would magnify its error");
        convs.push_back(conv);
      });
      for (ConvOp conv : convs)
        consider(conv);
      eraseDeadOps(function.front());
    }
    transformedFilters.clear();
    hashes.clear();
    releaseUnusedWeights(getOperation());
  }

  static bool isCandidate(ConvOp conv) {
    Value weights = conv.getFilter();
    return getStaticShape(shapeOf(weights)) && elementTypeOf(weights) == ElementType::F32 &&
           elementTypeOf(conv.getInput()) == ElementType::F32 && conv.getGroups() == 1 &&
           conv.getType().getElementCount() != 0 && product(shapeOf(weights).drop_back(2)) != 1 &&
           conv.getStrides().size() <= 3 && *llvm::max_element(conv.getDilations()) == 1 &&
           *llvm::max_element(conv.getStrides()) <= (isWeight(weights) ? maxWinogradPatch : 1);
  }

  static uint64_t hash(const HostTensor &filter) {
    return llvm::xxh3_64bits(StringRef(filter.getData(), filter.getBytes().size()));
  }

  /// Whether a constant with the same elements has been.
  bool isTransformed(Value weights) const {
    std::optional<HostTensor> filter = readWeight(weights);
    return filter && hashes.contains(hash(*filter));
  }

  void consider(ConvOp conv) {
    Value weights = conv.getFilter();
    std::optional<SmallVector<int64_t>> shape = getStaticShape(shapeOf(weights));
    bool isInCall = !isWeight(weights);
    if (followsModel && !isInCall && !isTransformed(weights)) {
      // A reversed filter is read from the forward pass's copy, and can be transformed after that.
      if (!weights.getDefiningOp<View>() || *llvm::max_element(conv.getStrides()) > 1 ||
          getRole(conv->getParentOfType<FuncOp>()) != Role::Backward)
        return;
      isInCall = true;
    }
    std::optional<Tile> tile =
        chooseWinogradTile(conv, {*shape, conv.getStrides(), shapeOf(conv), isInCall});
    // A window shorter than its stride has no whole pixel by which to measure its energy.
    if (!tile ||
        !std::ranges::equal(ArrayRef(*shape).drop_back(2), conv.getStrides(), std::greater_equal()))
      return;
    Weights &known = transformedFilters[{weights, conv.getStridesAttr()}][*tile];
    if (!known.transformed && isInCall) {
      mlir::OpBuilder builder(conv);
      GraphBuilder graph(builder, conv.getLoc());
      known = transformInCall(graph, weights, ArrayRef(*shape).drop_back(2), *tile);
    } else if (!known.transformed) {
      std::optional<HostTensor> filter = readWeight(weights);
      if (!filter || needsDirectSums(*filter))
        return remark(
            conv,
            "Winograd's method is not used: the filter has one sign, whole numbers or an infinity");
      hashes.insert(hash(*filter));
      mlir::OpBuilder builder(weights.getDefiningOp());
      GraphBuilder graph(builder, conv.getLoc());
      known = {graph.constant(transformWeights(*filter, conv.getStrides(), *tile)),
               graph.constant(*filter), graph.constant(weighChannels(*filter, conv.getStrides()))};
    }
    rewrite(conv, Filter(*shape, conv.getStrides()).window, *tile, known);
  }

  /// By the filter, the strides and the tile.
  llvm::DenseMap<std::pair<Value, mlir::Attribute>, std::map<Tile, Weights>> transformedFilters;
  /// Of the elements of those filters.
  llvm::DenseSet<uint64_t> hashes;
  bool followsModel = false;
};

} // namespace
std::optional<Tile> chooseWinogradTile(Operation *op, const ConvolutionShape &shape) {
  Filter filter(shape.filter, shape.strides);
  if (std::min(filter.channels, filter.columns) < minChannels)
    return std::nullopt;
  SmallVector<Tile> candidates(1);
  for (int64_t weights : filter.window)
    for (const Tile &start : std::exchange(candidates, {}))
      for (int64_t results : llvm::seq<int64_t>(1, weights > 1 ? maxWinogradPatch : 2))
        if (hasWinogradMatrices(results, weights))
          candidates.emplace_back(start).push_back(results);
  const Tile &ones = candidates[0];
  std::optional<Tile> best;
  double bestCycles = estimateCycles(op, shape, Filter(shape.filter, ones), ones) / minSpeedUp;
  for (const Tile &tile : candidates) {
    int64_t planes = countElements(getPatchShape(tile, filter.window));
    if (double cycles = estimateCycles(op, shape, filter, tile);
        cycles < bestCycles && planes <= maxPlanes &&
        planes * filter.channels * filter.columns <= maxGrowth * countElements(shape.filter))
      std::tie(best, bestCycles) = std::pair(tile, cycles);
  }
  return best;
}

Value extendWithZeros(GraphBuilder &graph, Value input, ShapeRef shape) {
  Shape low(shape.size(), 0), high;
  if (auto pad = input.getDefiningOp<PadOp>())
    if (std::optional<HostTensor> fill = getSplat(pad.getFill()); fill && fill->getDouble(0) == 0) {
      low = Shape(pad.getLow());
      input = pad.getInput();
    }
  for (auto [before, extent, total] : llvm::zip(low, shapeOf(input), shape))
    high.push_back(total - before - extent);
  mlir::OpBuilder &builder = graph.getOpBuilder();
  return builder.createOrFold<PadOp>(graph.getLocation(), typeOf(input).withShape(shape), input,
                                     graph.scalar(ElementType::F32, 0), low, high);
}

Value combineMatrices(GraphBuilder &graph, ArrayRef<int64_t> tile, ArrayRef<int64_t> window,
                      WinogradMatrices::Matrix WinogradMatrices::*which, bool isTransposed) {
  WinogradMatrices::Matrix all{{1}};
  for (auto [results, taps] : llvm::zip(tile, window)) {
    WinogradMatrices::Matrix own = WinogradMatrices(results, taps).*which;
    for (ArrayRef<double> outer : std::exchange(all, {}))
      for (ArrayRef<double> inner : own)
        for (auto &row = all.emplace_back(); double first : outer)
          for (double second : inner)
            row.push_back(first * second);
  }
  int64_t rows = std::ssize(all), columns = std::ssize(all[0]);
  HostTensor matrix(ElementType::F32,
                    {isTransposed ? columns : rows, isTransposed ? rows : columns});
  for (int64_t row : llvm::seq(rows))
    for (int64_t column : llvm::seq(columns))
      matrix.set(isTransposed ? column * rows + row : row * columns + column, all[row][column]);
  return graph.constant(matrix);
}

} // namespace tenon
