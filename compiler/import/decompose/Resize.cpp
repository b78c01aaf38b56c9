// Positions and weights are short vectors of f64, computed by graph ops: they fold away when the
// extents are constant, and the same code serves when they are not.
#include "compiler/import/decompose/Resize.h"

#include "compiler/import/decompose/Activations.h"
#include "compiler/import/decompose/Movement.h"

namespace tenon {
namespace {

using enum Function;
using enum ElementType;

class AxisResizer {
public:
  AxisResizer(GraphBuilder &graph, Value input, const ResizedAxis &target,
              const ResizeOptions &options)
      : graph(graph), input(input), target(target), options(options),
        length(graph.extent(input, target.axis)) {}

  Value resize() {
    if (std::optional<Expr> count = getRepeatCount())
      return repeat(graph, input, target.axis, *count);
    Value points = mapPositions();
    Value result =
        options.mode == Interpolation::Nearest ? take(round(points)) : interpolate(points);
    if (options.mapping != ResizeOptions::Region)
      return result;
    Value isInside = graph.map(Eq, {points, clamp(graph, points, 0, number(length - 1))});
    return graph.select(alongAxis(graph, isInside, target.axis, rankOf(input)), result,
                        options.fill);
  }

private:
  Value number(const Expr &value) { return graph.convert(graph.dim(value), F64); }

  /// For a resize that only repeats each element, which is a view.
  std::optional<Expr> getRepeatCount() const {
    using enum ResizeOptions::Mapping;
    std::optional<Expr> count = exactDiv(target.scale.numerator, target.scale.denominator);
    if (!count || !count->isConstant() || target.extent != length * *count ||
        options.mapping == Region || target.runTimeScale)
      return std::nullopt;
    bool isNearest = options.mode == Interpolation::Nearest;
    bool roundsDown =
        options.rounding == ResizeOptions::Down || options.rounding == ResizeOptions::UpIfShrinking;
    bool repeats = options.mapping == HalfPixelUnshifted || options.mapping == Asymmetric
                       ? isNearest && roundsDown
                       : isNearest && options.mapping != AlignCorners &&
                             options.rounding <= ResizeOptions::TiesUp;
    return repeats || *count == 1 ? count : std::nullopt;
  }

  /// Where each position of the result lies in the input. Each is one division of whole numbers.
  Value mapPositions() {
    const Expr &p = target.scale.numerator, &q = target.scale.denominator, &extent = target.extent;
    Value positions = graph.convert(graph.iota(extent, 0), F64);
    auto affine = [&](const Expr &slope, const Expr &offset, const Expr &divisor) {
      Value scaled = graph.mul(positions, number(slope));
      Value shifted = graph.add(scaled, number(offset));
      return graph.div(shifted, number(max(divisor, 1)));
    };
    if (target.runTimeScale && options.mapping != ResizeOptions::AlignCorners &&
        options.mapping != ResizeOptions::Region)
      return mapByRunTimeScale();
    switch (options.mapping) {
    case ResizeOptions::HalfPixel:
      return affine(2 * q, q - p, 2 * p);
    case ResizeOptions::HalfPixelSymmetric:
      return affine(2 * q, q - p + length * p - extent * q, 2 * p);
    case ResizeOptions::HalfPixelOrZero:
      return affine(2 * q, (q - p) * min(extent - 1, 1), 2 * p);
    case ResizeOptions::HalfPixelUnshifted:
      return affine(2 * q, q, 2 * p);
    case ResizeOptions::AlignCorners:
      return affine(length - 1, 0, extent - 1);
    case ResizeOptions::Asymmetric:
      return affine(q, 0, p);
    case ResizeOptions::Region:
      break;
    }
    Expr isSingle = 1 - min(extent - 1, 1); // and then it lies in the middle
    Value fractions = affine(1, isSingle, extent - 1 + 2 * isSingle);
    Value start = graph.convert(target.regionStart, F64);
    Value offsets = graph.mul(fractions, graph.sub(target.regionEnd, start));
    Value points = graph.add(offsets, start);
    return graph.mul(points, number(length - 1));
  }

  /// Such a scale is meant for f32, in which 5 / float(5 / 3.0) is 3 again.
  Value mapByRunTimeScale() {
    using enum ResizeOptions::Mapping;
    Value positions = graph.convert(graph.iota(target.extent, 0), F32), scale = target.runTimeScale;
    Value points =
        graph.div(options.mapping == Asymmetric ? positions : graph.add(positions, 0.5), scale);
    if (options.mapping != Asymmetric && options.mapping != HalfPixelUnshifted)
      points = graph.sub(points, 0.5);
    points = graph.convert(points, F64);
    if (options.mapping == HalfPixelSymmetric)
      return graph.add(
          points,
          graph.mul(graph.sub(number(length), graph.div(number(target.extent), scale)), 0.5));
    if (options.mapping == HalfPixelOrZero)
      return graph.mul(points, number(min(target.extent - 1, 1)));
    return points;
  }

  Value getScale() {
    if (target.runTimeScale)
      return graph.convert(target.runTimeScale, F64);
    return graph.div(number(target.scale.numerator), number(max(target.scale.denominator, 1)));
  }

  Value round(Value points) {
    switch (options.rounding) {
    case ResizeOptions::TiesDown:
      return graph.map(Ceil, {graph.sub(points, 0.5)});
    case ResizeOptions::TiesUp:
      return graph.map(Floor, {graph.add(points, 0.5)});
    case ResizeOptions::UpIfShrinking:
      if (target.runTimeScale)
        return graph.select(graph.map(Lt, {getScale(), 1}), graph.map(Ceil, {points}),
                            graph.map(Floor, {points}));
      return graph.map(target.scale.getConstant() < 1 ? Ceil : Floor, {points});
    default:
      return graph.map(options.rounding == ResizeOptions::Up ? Ceil : Floor, {points});
    }
  }

  /// Positions beyond an edge read the edge.
  Value take(Value positions) {
    Value inside = clamp(graph, positions, 0, number(length - 1));
    ElementType type = provablyLess(length, INT32_MAX) ? I32 : I64;
    return graph.take(input, graph.convert(inside, type), target.axis);
  }

  Value interpolate(Value points) {
    // Antialiasing widens the kernel as much as the axis shrinks.
    Expr radius = getRadius(options.mode);
    Value narrowing = graph.scalar(F64, 1);
    if (options.antialias) {
      narrowing = graph.select(graph.map(Gt, {getScale(), 0}), graph.map(Min, {getScale(), 1}), 1);
      // A scale that leaves an element is at least 1 / length.
      Value widest = graph.map(Ceil, {graph.div(number(radius), narrowing)});
      if (std::optional<double> scale = target.scale.getConstant(); target.runTimeScale)
        radius =
            graph.size(graph.map(Min, {graph.convert(widest, I64), graph.dim(radius * length)}),
                       radius * length, "radius");
      else if (scale)
        radius = int64_t(
            std::ceil(double(radius.getConstantTerm()) / (*scale > 0 ? std::min(*scale, 1.0) : 1)));
      else
        radius =
            max(ceilDiv(radius * target.scale.denominator, max(target.scale.numerator, 1)), radius);
    }

    // These have a row for each tap and a column for each position of the result.
    Value offsets = graph.convert(positionsAlong(graph, 2 * radius, 0, 2), F64);
    offsets = graph.sub(offsets, number(radius - 1));
    Value positions = graph.add(offsets, graph.map(Floor, {points}));
    Value distances = graph.mul(graph.sub(positions, points), narrowing);
    Value weights = weighByDistance(graph, options.mode, distances, options.sharpness);
    if (options.excludeOutside) {
      Value isInside = graph.map(Eq, {positions, clamp(graph, positions, 0, number(length - 1))});
      weights = graph.select(isInside, weights, 0);
    }
    if (options.antialias || options.excludeOutside)
      weights = graph.div(weights, graph.reduce(Add, weights, 0));
    weights = graph.convert(weights, getComputeType(elementTypeOf(input)));
    return sumTaps(positions, weights, 2 * radius);
  }

  Value sumTaps(Value positions, Value weights, const Expr &count) {
    auto weigh = [&](Value someWeights, Value somePositions) {
      Shape shape(shapeOf(someWeights));
      shape.append(rankOf(input) - 1 - target.axis, 1);
      Value elements = take(somePositions);
      return graph.mul(elements, graph.reshape(someWeights, shape));
    };
    // A few taps make an elementwise sum, which fuses with what follows.
    if (!count.isConstant() || count.getConstantTerm() > 4)
      return graph.squeeze(graph.reduce(Add, weigh(weights, positions), target.axis), target.axis);
    Value sum;
    for (int64_t tap : llvm::seq(count.getConstantTerm())) {
      Value rowWeights = pick(graph, weights, 0, tap);
      Value term = weigh(rowWeights, pick(graph, positions, 0, tap));
      sum = sum ? graph.add(sum, term) : term;
    }
    return sum;
  }

  GraphBuilder &graph;
  Value input;
  const ResizedAxis &target;
  const ResizeOptions &options;
  Expr length;
};

} // namespace

// The float 0.7 is a little less than 7/10, yet it is meant to scale 10 to 7.
Ratio Ratio::approximate(float scale) {
  // The convergents of the continued fraction.
  int64_t p = 1, q = 0, previousP = 0, previousQ = 1;
  for (double rest = scale; q == 0 || float(double(p) / double(q)) != scale;) {
    auto whole = int64_t(rest);
    previousP = std::exchange(p, whole * p + previousP);
    previousQ = std::exchange(q, whole * q + previousQ);
    rest = 1 / (rest - double(whole));
  }
  return {p, q};
}

Expr scaleExtent(const Expr &extent, float scale) {
  auto scaleNumber = [&](int64_t number) {
    return int64_t(std::min(float(number) * scale, 0x1p62F));
  };
  if (std::optional<int64_t> number = extent.getConstant())
    return scaleNumber(*number);
  constexpr int64_t longestTried = 1 << 16;
  Ratio ratio = Ratio::approximate(scale);
  int64_t p = ratio.numerator.getConstantTerm(), q = ratio.denominator.getConstantTerm();
  if (llvm::all_of(llvm::seq(longestTried),
                   [&](int64_t n) { return n * p >> 24 != 0 || n * p / q == scaleNumber(n); }))
    return floorDiv(extent * p, q);
  // In units of the scale's last bit, the product gains half of its own last bit by rounding.
  int exponent = 0;
  auto mantissa = int64_t(std::ldexp(std::frexp(scale, &exponent), 24));
  Expr product = extent * mantissa;
  for (int bit : llvm::seq(24))
    product +=
        min(floorDiv(extent, llvm::divideCeilSigned(int64_t(1) << (24 + bit), mantissa)), 1) *
        (int64_t(1) << std::max(bit - 1, 0));
  return floorDiv(product, int64_t(1) << (24 - exponent));
}

std::optional<double> Ratio::getConstant() const {
  if (std::optional<Expr> whole = exactDiv(numerator, denominator); whole && whole->isConstant())
    return double(whole->getConstantTerm());
  if (!numerator.isConstant() || !denominator.isConstant())
    return std::nullopt;
  return double(numerator.getConstantTerm()) / double(denominator.getConstantTerm());
}

Value resize(GraphBuilder &graph, Value input, ArrayRef<ResizedAxis> axes,
             const ResizeOptions &options) {
  ElementType type = elementTypeOf(input);
  bool needsRounding = !isFloat(type) && options.mode != Interpolation::Nearest;
  Value result = needsRounding ? graph.convert(input, getByteSize(type) <= 2 ? F32 : F64) : input;
  // The gathers of inner axes cost the most, so those have their turn while the tensor is smallest.
  SmallVector<ResizedAxis> order(axes);
  std::ranges::sort(order, std::less(), [](const ResizedAxis &target) {
    bool grows = target.scale.numerator.evaluateAt(genericExtent) >=
                 target.scale.denominator.evaluateAt(genericExtent);
    return std::pair(grows, grows ? -target.axis : target.axis);
  });
  for (const ResizedAxis &target : order) {
    if (graph.hasFailed()) // and then the result is a scalar, without that axis
      return input;
    result = AxisResizer(graph, result, target, options).resize();
  }
  return graph.convert(needsRounding ? graph.map(Round, {result}) : result, type);
}

} // namespace tenon
