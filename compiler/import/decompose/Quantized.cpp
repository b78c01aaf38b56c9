// Quantizing, dequantizing, and rescaling in fixed point.
#include "compiler/import/decompose/Quantized.h"

#include "compiler/import/decompose/Activations.h"
#include <cmath>

namespace tenon {
namespace {

using enum Function;
using enum ElementType;

/// Keeps both shifts within an i32.
Multiplier limitExponent(double scale) {
  Multiplier multiplier(scale);
  if (multiplier.exponent > 30) {
    multiplier.mantissa = scale < 0 ? -INT32_MAX : INT32_MAX;
    multiplier.exponent = 30;
  }
  return multiplier.exponent < -31 ? Multiplier(0) : multiplier;
}

int64_t getRightShift(Multiplier multiplier) { return std::max(-multiplier.exponent, 0); }

/// With `ignoresNegatives`, a negative result may be off by one, but is never positive.
Value multiplyByScales(GraphBuilder &graph, Value x, ArrayRef<double> scales,
                       bool ignoresNegatives) {
  if (scales.empty() || !llvm::all_of(scales, [](double scale) { return std::isfinite(scale); }))
    return graph.fail("the scales of its tensors must be finite and not 0");
  auto multipliers = llvm::map_to_vector(scales, limitExponent);
  auto each = [&](llvm::function_ref<int64_t(Multiplier)> get) {
    auto values = llvm::map_to_vector(multipliers, [&](Multiplier m) { return int32_t(get(m)); });
    if (llvm::all_equal(values))
      return graph.scalar(I32, values[0]);
    return graph.constant(HostTensor::from<int32_t>(I32, std::ssize(values), values));
  };
  Value mantissa = each([](Multiplier m) { return m.mantissa; });
  x = graph.mul(x, each([](Multiplier m) { return int64_t(1) << std::max(m.exponent, 0); }));
  Value high = graph.map(MulFixed, {x, mantissa});
  if (llvm::none_of(multipliers, getRightShift))
    return high;

  // The shift below rounds ties upwards, so a negative number first loses 1.
  if (!ignoresNegatives) {
    Value sign = graph.map(Shr, {high, 31});
    Value isShifted = each([](Multiplier m) { return getRightShift(m) > 0 ? -1 : 0; });
    high = graph.add(high, graph.map(And, {sign, isShifted}));
  }
  Value half = each([](Multiplier m) { return (int64_t(1) << getRightShift(m)) / 2; });
  return graph.map(Shr, {graph.add(high, half), each(getRightShift)});
}

} // namespace

Value removeZeroPoint(GraphBuilder &graph, Value q, Value zeroPoint) {
  if (!isInteger(elementTypeOf(q)))
    return graph.fail("{0} is not a quantized tensor", typeOf(q).str());
  q = graph.convert(q, I32);
  return zeroPoint ? graph.sub(q, graph.broadcast(graph.convert(zeroPoint, I32), shapeOf(q))) : q;
}

Value dequantize(GraphBuilder &graph, Value q, Value scale, Value zeroPoint) {
  Value centered = removeZeroPoint(graph, q, zeroPoint);
  return graph.mul(centered, graph.broadcast(widen(graph, scale), shapeOf(centered)));
}

Value quantize(GraphBuilder &graph, Value scaled, Value zeroPoint, ElementType type, Ties ties) {
  if (!isInteger(type))
    return graph.fail("it can quantize only to integers, not {0}", getName(type));
  scaled = widen(graph, scaled);
  // Adding a whole half would round the float just below 0.5 up to 1.
  double nearlyHalf =
      elementTypeOf(scaled) == F64 ? std::nextafter(0.5, 0.0) : std::nextafter(0.5F, 0.0F);
  Value rounded =
      ties == Ties::ToEven
          ? graph.map(Round, {scaled})
          : graph.map(Trunc, {graph.add(scaled, graph.map(CopySign, {nearlyHalf, scaled}))});
  if (zeroPoint)
    rounded = graph.add(
        rounded, graph.broadcast(graph.convert(zeroPoint, elementTypeOf(scaled)), shapeOf(scaled)));
  return graph.convert(rounded, type);
}

QuantizedTensor quantizeDynamically(GraphBuilder &graph, Value x) {
  auto getBound = [&](Function extreme) {
    return graph.map(extreme, {reduceAll(graph, extreme, x), 0});
  };
  Value low = getBound(Min), range = graph.sub(getBound(Max), low);
  Value scale = graph.select(graph.map(Eq, {range, 0}), 1, graph.div(range, 255));
  Value zeroPoint = quantize(graph, graph.div(graph.map(Neg, {low}), scale), nullptr, U8);
  return {quantize(graph, graph.div(x, scale), zeroPoint, U8), scale, zeroPoint};
}

Value multiplyQuantized(GraphBuilder &graph, const QuantizedTensor &lhs,
                        const QuantizedTensor &rhs) {
  Value centered = removeZeroPoint(graph, lhs.codes, lhs.zeroPoint);
  Value sums = graph.matmul(centered, removeZeroPoint(graph, rhs.codes, rhs.zeroPoint));
  Value factor = widen(graph, lhs.scale);
  return graph.mul(sums, graph.broadcast(graph.mul(factor, rhs.scale), shapeOf(sums)));
}

Multiplier::Multiplier(double scale) {
  if (std::isfinite(scale))
    mantissa = std::llround(std::ldexp(std::frexp(scale, &exponent), 31));
  if (mantissa > INT32_MAX) {
    mantissa /= 2;
    ++exponent;
  }
}

Value rescale(GraphBuilder &graph, Value x, ArrayRef<double> scales) {
  return multiplyByScales(graph, x, scales, /*ignoresNegatives=*/false);
}

Value saturate(GraphBuilder &graph, Value x, const QuantizedRange &range) {
  x = graph.add(x, double(range.zeroPoint));
  return graph.convert(clamp(graph, x, double(range.lowest), double(range.highest)), range.type);
}

Value requantize(GraphBuilder &graph, Value x, ArrayRef<double> scales,
                 const QuantizedRange &range) {
  x = multiplyByScales(graph, x, scales, range.lowest >= range.zeroPoint);
  return saturate(graph, x, range);
}

} // namespace tenon
