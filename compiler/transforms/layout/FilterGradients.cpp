// The gradient of a filter is a convolution whose window is the batch and all positions, so every
// tile of it would stream both operands from memory. This pass sums it over bands that fit the
// cache. Where that pays, a band uses Winograd's method transposed: each plane is the product of
// the image's patches and the adjoint's tiles, and the sum of all bands is transformed back once.
// Narrow groups have so few results that each image can have its own, which are then added up.
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Compounds.h"
#include "compiler/dialect/Estimator.h"
#include "compiler/dialect/NarrowGroups.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/Sensitivity.h"
#include "compiler/transforms/layout/Views.h"
#include "compiler/transforms/layout/Winograd.h"

#include <cfloat>

namespace tenon {

#define GEN_PASS_DEF_BANDFILTERGRADIENTS
#include "compiler/transforms/Passes.h.inc"

namespace {

using enum Function;

/// With fewer steps of depth in a band, adding it to the sum costs too large a share.
constexpr int64_t minBandDepth = 160;
/// Fewer channels in narrow groups would leave most of each vector empty.
constexpr int64_t minNarrowChannels = 8;
/// A chunk should have this many positions for each tap, or its sums add too much to the traffic.
constexpr int64_t positionsPerTap = 16, leastPositionsPerTap = 2;

/// As autodiff writes it: [1, N, spatial..., C, 1] by [N, positions..., 1, 1, F] gives
/// [1, 1, window..., C, F]. With groups, C is the channels of one, and their number ends the input.
bool isFilterGradient(ConvOp conv) {
  ShapeRef input = shapeOf(conv.getInput()), filter = shapeOf(conv.getFilter());
  bool isNarrow = hasNarrowGroups(conv) && provablyLessEqual(minNarrowChannels, filter.back());
  return input.size() >= 5 && (conv.getGroups() == 1 || isNarrow) && input[0] == 1 &&
         input[1] == filter[0] && product(filter.drop_back().take_back(2)) == 1 &&
         conv.getStrides().back() == 1 && conv.getDilations()[0] == 1 &&
         getStaticShape(shapeOf(conv)) && !llvm::is_contained(shapeOf(conv), 0) &&
         !llvm::is_contained(filter, 0) && llvm::all_of(conv->getOperands(), [](Value x) {
           return elementTypeOf(x) == ElementType::F32;
         });
}

class FilterGradient {
public:
  explicit FilterGradient(ConvOp conv)
      : conv(conv), builder(conv), graph(builder, conv.getLoc()), rank(rankOf(conv) - 4),
        filter(*getStaticShape(shapeOf(conv).drop_front(2))), window(ArrayRef(filter).drop_back(2)),
        budget(getTarget(conv).getCaches().getBand() / 2) {
    adjoint = graph.squeeze(conv.getFilter(), {-3, -2});
  }

  void run(bool allowsWinograd) {
    if (conv.getGroups() > 1)
      return conv.replaceAllUsesWith(sumChunks());
    SmallVector<int64_t> ones(rank + 2, 1);
    std::optional<SmallVector<int64_t>> tile;
    if (allowsWinograd && conv.getStrides() == ArrayRef(ones) &&
        conv.getDilations() == ArrayRef(ones))
      tile = chooseWinogradTile(conv,
                                {filter, ArrayRef(ones).take_front(rank), shapeOf(adjoint), true});
    if (!tile)
      return conv.replaceAllUsesWith(sumDirectly());
    Value padded = padToTiles(graph.squeeze(conv.getInput(), {0, -1}), *tile, window);
    conv.replaceAllUsesWith(graph.ifElse(
        isCalm(padded, *tile), [&] { return SmallVector<Value>{sumPlanes(padded, *tile)}; },
        [&] { return SmallVector<Value>{sumDirectly()}; })[0]);
  }

private:
  /// The most of `extent` steps that a band may have, if it is to divide them and hold `wanted`.
  Expr chooseBand(const Expr &extent, int64_t wanted) {
    std::optional<int64_t> count = extent.getConstant();
    if (!count)
      return wanted <= 1 ? 1 : extent;
    int64_t size = std::clamp<int64_t>(wanted, 1, *count);
    while (*count % size != 0)
      ++size;
    return size;
  }

  Value sumBands(const Expr &extent, const Expr &size, ShapeRef shape,
                 llvm::function_ref<Value(const Expr &start)> compute) {
    if (size == extent)
      return compute(0);
    return graph.loop(floorDiv(extent, size), graph.splat(ElementType::F32, shape, 0),
                      [&](const Expr &band, ValueRange sum) {
                        return SmallVector<Value>{graph.add(sum[0], compute(band * size))};
                      })[0];
  }

  Value sumDirectly() {
    Expr images = shapeOf(adjoint)[0], rows = shapeOf(adjoint)[1];
    int64_t rowDepth =
        std::max<int64_t>(estimate(product(shapeOf(adjoint).slice(2, rank - 1)), conv), 1);
    int64_t depth = std::max(budget / (filter.back() * int64_t(sizeof(float))), 4 * minBandDepth);
    Expr bandRows = rows.isConstant() ? chooseBand(rows, depth / rowDepth) : rows;
    Expr bandImages =
        chooseBand(images, depth / rowDepth / std::max<int64_t>(estimate(rows, conv), 1));
    int64_t step = conv.getDilations()[1];
    return sumBands(images, bandImages, shapeOf(conv), [&](const Expr &first) {
      Value x = graph.sliceAxis(conv.getInput(), 1, first, bandImages);
      Value dy = graph.sliceAxis(conv.getFilter(), 0, first, bandImages);
      return sumBands(rows, bandRows, shapeOf(conv), [&](const Expr &row) {
        Expr reach = shapeOf(x)[2] - (rows - bandRows) * step;
        Value sums = graph.conv(graph.sliceAxis(x, 2, row * step, reach),
                                graph.sliceAxis(dy, 1, row, bandRows), conv.getStrides(),
                                conv.getDilations(), 1);
        return graph.refine(sums, shapeOf(conv));
      });
    });
  }

  /// One contraction has a result for each chunk of images, so that threads can share those.
  Value sumChunks() {
    Expr images = shapeOf(adjoint)[0];
    int64_t positions =
        std::max<int64_t>(estimate(product(shapeOf(adjoint).slice(1, rank)), conv), 1);
    int64_t taps = countElements(ArrayRef(filter).drop_back());
    Expr size = chooseBand(
        images,
        llvm::divideCeilSigned(
            taps * (images.isConstant() ? positionsPerTap : leastPositionsPerTap), positions));
    Shape cut{size == images ? 1 : floorDiv(images, size), size}, shape(shapeOf(conv));
    shape[0] = cut[0];
    Value x = reshapeAxes(graph, conv.getInput(), 0, 2, cut);
    Value dy = reshapeAxes(graph, conv.getFilter(), 0, 1, cut);
    Value sums = ContractOp::create(builder, conv.getLoc(), typeOf(conv).withShape(shape), x, dy,
                                    Value(), Value(), Value(), ValueRange(), ValueRange(),
                                    shapeOf(dy).drop_front().drop_back(),
                                    EncodingAttr::get(conv.getContext(), 0, 1, 0, 0, 8, 0),
                                    conv.getStrides(), conv.getDilations(), conv.getGroups(),
                                    StorageAttr(), nullptr, mlir::ArrayAttr(), StreamAttr());
    return cut[0] == 1 ? sums : graph.reduce(Add, sums, 0);
  }

  Shape countTiles(ArrayRef<int64_t> tile) {
    return llvm::map_to_vector<4>(llvm::enumerate(tile), [&](auto entry) {
      return ceilDiv(shapeOf(adjoint)[entry.index() + 1], entry.value());
    });
  }

  Value padToTiles(Value x, ArrayRef<int64_t> tile, ArrayRef<int64_t> taps) {
    Shape shape(shapeOf(x));
    for (auto [axis, count, results, reach] : llvm::enumerate(countTiles(tile), tile, taps))
      shape[axis + 1] = count * results + reach - 1;
    return ShapeRef(shape) == shapeOf(x) ? x : extendWithZeros(graph, x, shape);
  }

  /// The test that tenon.winograd_output makes of each tile, for all of them.
  Value isCalm(Value padded, ArrayRef<int64_t> tile) {
    SmallVector<int64_t> ones(rank + 2, 1);
    auto steps = surround(tile, 1);
    Value energy = graph.reduce(Add, graph.mul(padded, padded), -1);
    Value patches = graph.pool(Add, energy, surround(getPatchShape(tile, window), 1), steps, ones);
    Value windows = graph.pool(Add, energy, surround(window, 1), ones, ones);
    constexpr double huge = FLT_MAX / maxPatchEnergy;
    for (int64_t axis : llvm::seq_inclusive<int64_t>(1, rank))
      windows = graph.select(
          graph.map(Lt, {graph.iota(shapeOf(windows), axis), graph.dim(shapeOf(adjoint)[axis])}),
          windows, huge);
    Value least = graph.map(Min, {graph.pool(Min, windows, steps, steps, ones), huge});
    return reduceAll(graph, Min, graph.map(Le, {patches, graph.mul(least, maxPatchEnergy)}));
  }

  Value sumPlanes(Value padded, ArrayRef<int64_t> tile) {
    Shape tiles = countTiles(tile);
    Expr images = shapeOf(adjoint)[0], channels = filter[rank], columns = filter.back(),
         planes = countElements(getPatchShape(tile, window));
    Expr band = chooseBand(
        images,
        llvm::divideCeilSigned(minBandDepth, std::max<int64_t>(estimate(product(tiles), conv), 1)));
    Expr depth = band * product(tiles);
    Value spread =
        combineMatrices(graph, tile, window, &WinogradMatrices::output, /*isTransposed=*/true);
    Value sums = sumBands(images, band, {planes, channels, columns}, [&](const Expr &first) {
      Value x = graph.sliceAxis(padded, 0, first, band);
      if (getStrides(x).back() != Expr(1) || llvm::is_contained(getStrides(x), std::nullopt))
        x = CopyOp::create(builder, conv.getLoc(), x.getType(), x);
      Shape shape{planes, band};
      shape.append(tiles);
      shape.push_back(channels);
      Value patches = WinogradInputOp::create(builder, conv.getLoc(), typeOf(x).withShape(shape), x,
                                              window, tile, StorageAttr());
      // The elements of a tile go in front.
      Value dy =
          padToTiles(graph.sliceAxis(adjoint, 0, first, band), tile, SmallVector<int64_t>(rank, 1));
      for (int64_t axis : llvm::reverse(llvm::seq(rank)))
        dy =
            graph.moveAxis(reshapeAxes(graph, dy, rank, 1, {tiles[axis], tile[axis]}), rank + 1, 0);
      dy = graph.matmul(spread, graph.reshape(dy, {countElements(tile), depth * columns}));
      return graph.matmul(graph.moveAxis(graph.reshape(patches, {planes, depth, channels}), 1, 2),
                          graph.reshape(dy, {planes, depth, columns}));
    });
    Value gather =
        combineMatrices(graph, tile, window, &WinogradMatrices::filter, /*isTransposed=*/true);
    return graph.reshape(graph.matmul(gather, mergeAxes(graph, sums, 1, 2)), shapeOf(conv));
  }

  ConvOp conv;
  mlir::OpBuilder builder;
  GraphBuilder graph;
  int64_t rank;
  SmallVector<int64_t> filter;
  ArrayRef<int64_t> window;
  int64_t budget;
  /// [N, positions..., F]
  Value adjoint;
};

struct BandFilterGradientsPass : impl::BandFilterGradientsBase<BandFilterGradientsPass> {
  using Base::Base;

  void runOnOperation() override {
    TargetAttr target = requireTarget(getOperation());
    if (!target)
      return signalPassFailure();
    if (target.getGpu() || target.isMicrocontroller())
      return;
    for (FuncOp function : getOperation().getOps<FuncOp>()) {
      Sensitivity sensitivity;
      SmallVector<std::pair<ConvOp, bool>> gradients;
      function.walk([&](ConvOp conv) {
        if (isFilterGradient(conv))
          gradients.emplace_back(conv,
                                 sensitivity.meets(conv, Sensitivity::Step | Sensitivity::Pole));
      });
      for (auto [conv, isSensitive] : gradients)
        FilterGradient(conv).run(winograd && !isSensitive);
      eraseDeadOps(function.front());
    }
  }
};

} // namespace
} // namespace tenon
