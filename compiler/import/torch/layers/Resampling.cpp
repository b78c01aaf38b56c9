// Resizing images, and reading them at the points of a grid.
#include "compiler/import/decompose/Movement.h"
#include "compiler/import/decompose/Resize.h"
#include "compiler/import/torch/layers/Layers.h"

namespace tenon::torch {
namespace {

using enum Function;
using enum ElementType;

/// floor(extent * scale), in doubles. It is a formula if a fraction gives the same.
Expr scaleInDoubles(GraphBuilder &graph, const Expr &extent, double scale) {
  constexpr int64_t longestTried = 1 << 16;
  Ratio ratio = Ratio::approximate(float(scale));
  int64_t p = ratio.numerator.getConstantTerm(), q = ratio.denominator.getConstantTerm();
  if (llvm::all_of(llvm::seq(longestTried),
                   [&](int64_t n) { return n * p / q == int64_t(double(n) * scale); }))
    return floorDiv(extent * p, q);
  return graph.size(graph.convert(graph.mul(toNumber(graph, extent, F64), scale), I64),
                    floorDiv(extent * (p + 1), q), "extent");
}

struct Target {
  int64_t axis;
  Expr length, extent;
  /// What the model asked for, if it did. The extents may have another ratio.
  std::optional<double> scale;
};

/// On the axes of a channels-last `x`.
SmallVector<Target> readTargets(GraphBuilder &graph, Node &node, Value x) {
  int64_t rank = rankOf(x) - 2;
  Shape extents = node.getShape("output_size");
  SmallVector<double> factors = node.getFloats("scale_factors");
  if (graph.hasFailed() || std::ssize(extents) + std::ssize(factors) != rank ||
      !(extents.empty() || factors.empty())) {
    graph.fail("it needs a size or a scale for each of {0} axes", rank);
    return {};
  }
  constexpr StringRef scaleNames[] = {"scales_d", "scales_h", "scales_w"};
  SmallVector<Target> targets;
  for (auto [axis, length] : llvm::enumerate(spatialShapeOf(x))) {
    std::optional<double> scale;
    if (StringRef name = rank == 1 ? "scales" : scaleNames[3 - rank + axis];
        !factors.empty() || node.has(name))
      scale = factors.empty() ? node.getFloat(name) : factors[axis];
    if (scale && !(*scale > 0x1p-24 && *scale < 0x1p24)) {
      graph.fail("the scale {0} is out of range", *scale);
      return {};
    }
    std::optional<Expr> extent =
        extents.empty() ? node.findResultExtent(int64_t(axis) + 2) : extents[axis];
    targets.push_back({int64_t(axis) + 1, length,
                       extent ? *extent : scaleInDoubles(graph, length, scale.value_or(1)), scale});
  }
  return targets;
}

/// PyTorch finds the positions in f32, and a fraction would choose others at some ties.
Results importNearest(GraphBuilder &graph, Node &node) {
  ImageLayout layout(graph, node.self(), getSpatialRank(node));
  bool isCentered = node.getName().contains("exact");
  Value x = layout.enter(node.self());
  for (const auto &[axis, length, extent, scale] : readTargets(graph, node, x)) {
    int64_t count =
        length == 0 ? 0 : exactDiv(extent, length).value_or(0).getConstant().value_or(0);
    if (llvm::isPowerOf2_64(count) && scale.value_or(count) == double(count)) {
      x = repeat(graph, x, axis, count);
      continue;
    }
    Value step = scale ? graph.scalar(F32, 1 / *scale)
                       : graph.div(toNumber(graph, length, F32), toNumber(graph, extent, F32));
    Value points = graph.add(graph.convert(graph.iota(extent, 0), F32), isCentered ? 0.5 : 0);
    Value positions = graph.convert(graph.mul(points, step), I32);
    x = graph.take(x, graph.map(Min, {positions, toNumber(graph, length - 1, I32)}), axis);
  }
  return layout.leave(x);
}

template <Interpolation Mode>
Results importInterpolation(GraphBuilder &graph, Node &node) {
  ImageLayout layout(graph, node.self(), getSpatialRank(node));
  bool alignsCorners = node.getFlag("align_corners"), isSmoothed = node.getName().ends_with("_aa");
  Value x = layout.enter(node.self());
  SmallVector<ResizedAxis> axes;
  for (const auto &[axis, length, extent, scale] : readTargets(graph, node, x))
    if (extent != length || Mode == Interpolation::Cubic || isSmoothed)
      axes.push_back({axis, extent,
                      alignsCorners ? Ratio{max(extent - 1, 1), max(length - 1, 1)}
                      : scale       ? Ratio::approximate(float(*scale))
                                    : Ratio{extent, length}});
  return layout.leave(resize(graph, x, axes,
                             {.mode = Mode,
                              .mapping = alignsCorners && !isSmoothed ? ResizeOptions::AlignCorners
                                                                      : ResizeOptions::HalfPixel,
                              .sharpness = isSmoothed ? -0.5 : -0.75,
                              .antialias = isSmoothed,
                              .excludeOutside = isSmoothed}));
}

Results importGridSample(GraphBuilder &graph, Node &node) {
  using enum Interpolation;
  bool alignsCorners = node.getFlag("align_corners");
  uint64_t mode = node.getInt("interpolation_mode"), padding = node.getInt("padding_mode");
  if (mode > 2 || padding > 2)
    return graph.fail("it has no such mode");
  Sampling sampling{
      std::array{Linear, Nearest, Cubic}[mode],
      std::array{Sampling::Zeros, Sampling::Edge,
                 alignsCorners ? Sampling::MirrorAtCenter : Sampling::MirrorAtRim}[padding]};
  Value x = graph.moveAxis(node.self(), 1, -1);
  return graph.moveAxis(
      sampleGrid(graph, x, widen(graph, node.tensor("grid", rankOf(x))), sampling, alignsCorners),
      -1, 1);
}

Results importAffineGrid(GraphBuilder &graph, Node &node) {
  return makeAffineGrid(graph, widen(graph, node.tensor("theta", 3)), node.getShape("size"),
                        node.getFlag("align_corners"));
}

// clang-format off
const Operator operators[] = {
    {"upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d "
     "_upsample_nearest_exact2d _upsample_nearest_exact3d", importNearest},
    {"upsample_linear1d upsample_bilinear2d upsample_trilinear3d _upsample_bilinear2d_aa",
     importInterpolation<Interpolation::Linear>},
    {"upsample_bicubic2d _upsample_bicubic2d_aa",    importInterpolation<Interpolation::Cubic>},
    {"grid_sampler grid_sampler_2d grid_sampler_3d", importGridSample},
    {"affine_grid_generator",                        importAffineGrid},
};
// clang-format on

} // namespace

const Family resamplingFamily{"Resampling", operators};

} // namespace tenon::torch
