// Pooling and resizing of images.
#include "compiler/import/decompose/Activations.h"
#include "compiler/import/decompose/Movement.h"
#include "compiler/import/decompose/Resize.h"
#include "compiler/import/tflite/Arithmetic.h"
#include "compiler/import/tflite/Operators.h"

namespace tenon::tflite {
namespace {

using enum Function;
using enum ElementType;

/// `pool` is given the input as it is stored.
Value poolWith(GraphBuilder &graph, Invocation &node,
               llvm::function_ref<Value(Value, const Window &)> pool) {
  const auto &options = node.options<stored::Pool2DOptions>();
  Value x = node.input(0, 4);
  Window window = makeWindow(graph, spatialShapeOf(x), options.padding(),
                             {options.filter_height(), options.filter_width()},
                             {options.stride_h(), options.stride_w()}, {1, 1});
  if (graph.hasFailed())
    return x;
  x = pool(x, window);
  Activation activation = options.fused_activation_function();
  if (!node.isQuantized(0) || activation == Activation::NONE || isFloat(elementTypeOf(x)))
    return activate(graph, x, activation);
  QuantizedRange range = getOutputRange(graph, node, activation);
  return clamp(graph, x, double(range.lowest), double(range.highest));
}

/// The nearest integer to `x` / `divisor`, which is positive. Ties go away from zero.
Value divideRounding(GraphBuilder &graph, Value x, Value divisor) {
  Value half = graph.div(divisor, 2);
  Value nudge = graph.map(Select, {graph.map(Lt, {x, 0}), graph.map(Neg, {half}), half});
  return graph.div(graph.add(x, nudge), divisor);
}

Results importMaxPool(GraphBuilder &graph, Invocation &node) {
  return poolWith(graph, node, [&](Value x, const Window &window) {
    return poolWindows(graph, Max, x, window);
  });
}

Results importAveragePool(GraphBuilder &graph, Invocation &node) {
  return poolWith(graph, node, [&](Value x, const Window &window) {
    if (!node.isQuantized(0))
      return averagePool(graph, x, window, /*countPadding=*/false);
    Value sum = poolWindows(graph, Add, graph.convert(x, I32), window);
    Value plane = graph.splat(I32, {1, graph.extent(x, 1), graph.extent(x, 2), 1}, 1);
    Value count = window.high == Shape{0, 0}
                      ? graph.scalar(I32, double(window.sizes[0] * window.sizes[1]))
                      : poolWindows(graph, Add, plane, window);
    return graph.convert(divideRounding(graph, sum, count), elementTypeOf(x));
  });
}

Results importL2Pool(GraphBuilder &graph, Invocation &node) {
  return poolWith(graph, node, [&](Value, const Window &window) {
    Value x = node.real(0);
    return graph.map(Sqrt, {averagePool(graph, graph.mul(x, x), window, /*countPadding=*/false)});
  });
}

/// One axis of a resize. With aligned corners, the ratio is that of the spans between them.
struct Scaling {
  Scaling(GraphBuilder &graph, Invocation &node, int64_t axis, bool alignsCorners)
      : length(graph.extent(node.input(0, 4), axis)),
        extent(node.knownExprs(1, "size", 2)[axis - 1]) {
    graph.require({length - 1, extent - 1}, "cannot resize an axis from {0} to {1}",
                  {length, extent});
    Expr corner = alignsCorners ? min(extent - 1, 1) : 0;
    from = length - corner;
    to = extent - corner;
  }

  Expr length, extent, from, to;
};

/// Positions are worked out in f32 like LiteRT's, since its errors decide which element is nearest.
Results importResizeNearest(GraphBuilder &graph, Invocation &node) {
  const auto &options = node.options<stored::ResizeNearestNeighborOptions>();
  Value x = node.input(0, 4);
  for (int64_t axis : {2, 1}) {
    Scaling scaling(graph, node, axis, options.align_corners());
    if (graph.hasFailed())
      break;
    constexpr int64_t maxExactFactor = 32;
    int64_t factor = exactDiv(scaling.extent, scaling.length).value_or(0).getConstant().value_or(0);
    if (factor > 0 && factor <= maxExactFactor && !options.align_corners()) {
      x = repeat(graph, x, axis, factor);
      continue;
    }
    Value points = graph.convert(graph.iota(scaling.extent, 0), F32);
    points = graph.add(points, options.half_pixel_centers() ? 0.5 : 0);
    Value ratio = graph.convert(graph.dim(scaling.from), F32);
    points = graph.mul(points, graph.div(ratio, graph.dim(scaling.to)));
    points = options.align_corners() ? quantize(graph, points, nullptr, I64, Ties::AwayFromZero)
                                     : graph.convert(points, I64);
    x = graph.take(x, graph.map(Min, {points, graph.dim(scaling.length - 1)}), axis);
  }
  return x;
}

/// Signed integers are interpolated at positions that have ten bits after the point.
Value interpolateInFixedPoint(GraphBuilder &graph, Invocation &node, Value x) {
  const auto &options = node.options<stored::ResizeBilinearOptions>();
  constexpr int64_t one = 1 << 10;
  ElementType type = elementTypeOf(x), wide = type == I8 ? I32 : I64;
  x = graph.convert(x, wide);
  for (int64_t axis : {2, 1}) {
    Scaling scaling(graph, node, axis, options.align_corners());
    if (graph.hasFailed())
      return x;
    Expr step = floorDiv(scaling.from * one + floorDiv(scaling.to, 2), scaling.to);
    Value points = graph.mul(graph.iota(scaling.extent, 0), graph.dim(step));
    if (options.half_pixel_centers())
      points = graph.add(points, graph.dim(floorDiv(step, 2) - one / 2));
    Value last = graph.dim(scaling.length - 1);
    Value lower = clamp(graph, graph.div(points, one), 0, last);
    Value upper = graph.map(Min, {graph.div(graph.add(points, one - 1), one), last});
    Value weight = graph.convert(graph.sub(points, graph.mul(lower, one)), wide);
    Value below = graph.take(x, lower, axis), rise = graph.sub(graph.take(x, upper, axis), below);
    rise = graph.mul(rise, alongAxis(graph, weight, axis, 4));
    x = graph.add(graph.mul(below, one), rise);
  }
  return graph.convert(divideRounding(graph, x, graph.scalar(wide, one * one)), type);
}

Results importResizeBilinear(GraphBuilder &graph, Invocation &node) {
  const auto &options = node.options<stored::ResizeBilinearOptions>();
  Value x = node.input(0, 4);
  if (options.align_corners() && options.half_pixel_centers())
    return graph.fail("it cannot both align corners and have half-pixel centers");
  if (isSigned(elementTypeOf(x)))
    return interpolateInFixedPoint(graph, node, x);
  SmallVector<ResizedAxis> axes;
  for (int64_t axis : {1, 2}) {
    Scaling scaling(graph, node, axis, options.align_corners());
    axes.push_back({axis, scaling.extent, {scaling.extent, scaling.length}});
  }
  if (graph.hasFailed())
    return x;
  return resize(graph, x, axes,
                {Interpolation::Linear, options.align_corners() ? ResizeOptions::AlignCorners
                                        : options.half_pixel_centers()
                                            ? ResizeOptions::HalfPixel
                                            : ResizeOptions::Asymmetric});
}

// clang-format off
const Operator operators[] = {
    {"AVERAGE_POOL_2D",         1, Exact,       importAveragePool},
    {"L2_POOL_2D",              1, Unquantized, importL2Pool},
    {"MAX_POOL_2D",             1, Exact,       importMaxPool},
    {"RESIZE_BILINEAR",         2, Exact,       importResizeBilinear,
     "Known: the size. uint8 is within one step."},
    {"RESIZE_NEAREST_NEIGHBOR", 2, Exact,       importResizeNearest, "Known: the size."},
};
// clang-format on

} // namespace

const Family poolingFamily{"Pooling and resizing", operators};

} // namespace tenon::tflite
