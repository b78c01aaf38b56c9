// Resize, and Upsample before it.
#include "compiler/import/decompose/DataExtents.h"
#include "compiler/import/decompose/Resize.h"
#include "compiler/import/onnx/Operators.h"

namespace tenon::onnx {
namespace {

ResizeOptions readOptions(Node &node) {
  using enum Interpolation;
  using enum ResizeOptions::Mapping;
  using enum ResizeOptions::Rounding;
  auto mode = node.getEnum<Interpolation>(
      "mode", {{"nearest", Nearest}, {"linear", Linear}, {"bilinear", Linear}, {"cubic", Cubic}});
  if (node.getOpset() < 11)
    return {mode, Asymmetric, UpIfShrinking};
  return {mode,
          node.getEnum<ResizeOptions::Mapping>("coordinate_transformation_mode",
                                               {{"half_pixel", HalfPixel},
                                                {"half_pixel_symmetric", HalfPixelSymmetric},
                                                {"pytorch_half_pixel", HalfPixelOrZero},
                                                {"tf_half_pixel_for_nn", HalfPixelUnshifted},
                                                {"align_corners", AlignCorners},
                                                {"asymmetric", Asymmetric},
                                                {"tf_crop_and_resize", Region}}),
          node.getEnum<ResizeOptions::Rounding>("nearest_mode", {{"round_prefer_floor", TiesDown},
                                                                 {"round_prefer_ceil", TiesUp},
                                                                 {"floor", Down},
                                                                 {"ceil", Up}}),
          node.getFloat("cubic_coeff_a", -0.75),
          node.getFlag("antialias"),
          node.getFlag("exclude_outside"),
          node.getFloat("extrapolation_value", 0)};
}

void applyScale(GraphBuilder &graph, Value x, double scale, ResizedAxis &target) {
  bool isUsable = scale > 0x1p-24 && scale < 0x1p24;
  if (!isUsable)
    graph.fail("the scale {0} of axis {1} is out of range", scale, target.axis);
  target.scale = Ratio::approximate(isUsable ? float(scale) : 1);
  target.extent = scaleExtent(graph.extent(x, target.axis), isUsable ? float(scale) : 1);
}

void applyScales(GraphBuilder &graph, Node &node, llvm::MutableArrayRef<ResizedAxis> axes) {
  Value x = node.input(0);
  size_t index = node.getOpset() < 11 ? 1 : 2;
  if (node.getOpset() < 9 || node.isConstant(node.input(index))) {
    SmallVector<double> scales =
        node.getOpset() < 9 ? node.getFloats("scales") : node.knownFloats(index, "scales");
    if (scales.size() != axes.size())
      graph.fail("there are {0} scales for {1} axes", scales.size(), axes.size());
    for (auto [scale, target] : llvm::zip(scales, axes))
      applyScale(graph, x, scale, target);
    return;
  }
  Value scales = graph.reshape(node.input(index), {std::ssize(axes)});
  for (auto [position, target] : llvm::enumerate(axes)) {
    if (graph.hasFailed())
      return;
    if (std::optional<double> scale =
            node.getDataExtents().getKnownFloat(scales, int64_t(position))) {
      applyScale(graph, x, *scale, target);
      continue;
    }
    target.runTimeScale =
        graph.convert(pick(graph, scales, 0, int64_t(position)), ElementType::F32);
    Value extent = graph.mul(target.runTimeScale, graph.dim(graph.extent(x, target.axis)));
    // A scale that is not positive is an error, which a negative size reports.
    extent = graph.select(graph.map(Function::Gt, {target.runTimeScale, 0}), extent, -1);
    target.extent = graph.size(graph.convert(extent, ElementType::I64), std::nullopt, "resized");
  }
}

void applySizes(GraphBuilder &graph, Value x, ShapeRef sizes,
                llvm::MutableArrayRef<ResizedAxis> axes) {
  if (sizes.size() != axes.size())
    graph.fail("there are {0} sizes for {1} axes", sizes.size(), axes.size());
  graph.require(sizes, "the sizes " + toString(sizes) + " must not be negative");
  for (auto [size, target] : llvm::zip(sizes, axes)) {
    target.extent = size;
    target.scale = {size, graph.extent(x, target.axis)};
  }
}

/// Gives every axis the smallest or the largest of their scales.
void keepAspectRatio(GraphBuilder &graph, llvm::MutableArrayRef<ResizedAxis> axes, bool smallest) {
  if (!llvm::all_of(axes, [](auto &target) { return target.scale.getConstant(); }))
    graph.fail("keeping the aspect ratio needs constant extents; fix them with --dim or --shape");
  if (graph.hasFailed() || axes.empty())
    return;
  auto [least, most] =
      std::ranges::minmax(axes, {}, [](auto &target) { return *target.scale.getConstant(); });
  Ratio scale = (smallest ? least : most).scale;
  for (ResizedAxis &target : axes) {
    Expr length = std::exchange(target.scale, scale).denominator;
    target.extent =
        floorDiv(2 * length * scale.numerator + scale.denominator, 2 * scale.denominator);
  }
}

Results importResize(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  ResizeOptions options = readOptions(node);
  StringRef policy =
      node.getChoice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  SmallVector<ResizedAxis> axes;
  for (int64_t axis : node.getAxesInOrder(node.getInts("axes"), rankOf(x)))
    axes.push_back({axis});

  // Opset 11 cannot leave an input out, and passes an empty one.
  if (node.hasInput(3) && typeOf(node.input(3)).getElementCount() != 0) {
    applySizes(graph, x,
               policy == "stretch" ? node.knownShape(3, "sizes") : node.knownExprs(3, "sizes"),
               axes);
    if (policy != "stretch")
      keepAspectRatio(graph, axes, policy == "not_larger");
  } else {
    applyScales(graph, node, axes);
  }
  if (options.mapping == ResizeOptions::Region) {
    Value region = graph.reshape(node.input(1), {2 * std::ssize(axes)});
    for (auto [position, target] : llvm::enumerate(axes)) {
      target.regionStart = pick(graph, region, 0, int64_t(position));
      target.regionEnd = pick(graph, region, 0, int64_t(position + axes.size()));
    }
  }
  return graph.hasFailed() ? x : resize(graph, x, axes, options);
}

// clang-format off
const Operator operators[] = {
    {"Resize",   {10, 10},  2,      importResize},
    {"Resize",   since(11), {3, 4}, importResize,
     "Constant: the extents for keeping the aspect ratio."},
    {"Upsample", {7, 8},    1,      importResize},
    {"Upsample", {9, 9},    2,      importResize},
};
// clang-format on

} // namespace

const Family resizingFamily{"Resizing", operators};

} // namespace tenon::onnx
