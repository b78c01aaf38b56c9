// Quantizing, dequantizing, and rescaling in fixed point.
#include "compiler/import/decompose/Quantized.h"

#include "compiler/import/decompose/Reductions.h"

#include <cmath>

namespace tenon {
namespace {

using enum Function;
using enum ElementType;

/// mantissa * 2^(exponent - 31)
struct FixedPoint {
  int64_t mantissa;
  int exponent;

  int getRightShift() const { return std::max(-exponent, 0); }
};

FixedPoint toFixedPoint(double scale) {
  int exponent = 0;
  int64_t mantissa = std::llround(std::ldexp(std::frexp(scale, &exponent), 31));
  if (mantissa == int64_t(1) << 31)
    std::tie(mantissa, exponent) = std::pair(mantissa / 2, exponent + 1);
  if (exponent > 30)
    return {mantissa < 0 ? -INT32_MAX : INT32_MAX, 30};
  return exponent < -31 ? FixedPoint{0, 0} : FixedPoint{mantissa, exponent};
}

/// With `ignoresNegatives`, a negative result may be off by one, but is never positive.
Value multiplyByScales(GraphBuilder &graph, Value x, ArrayRef<double> scales,
                       FixedPointRounding rounding, bool ignoresNegatives) {
  if (scales.empty() || !llvm::all_of(scales, [](double scale) { return std::isfinite(scale); }))
    return graph.fail("the scales of its tensors must be finite and not 0");
  SmallVector<FixedPoint> factors = llvm::map_to_vector(scales, toFixedPoint);
  auto each = [&](llvm::function_ref<int64_t(FixedPoint)> get) {
    auto values = llvm::map_to_vector(factors, [&](FixedPoint f) { return int32_t(get(f)); });
    if (llvm::all_equal(values))
      return graph.scalar(I32, values[0]);
    return graph.constant(HostTensor::from<int32_t>(I32, std::ssize(values), values));
  };

  Value mantissa = each([](FixedPoint f) { return f.mantissa; });
  x = graph.mul(x, each([](FixedPoint f) { return int64_t(1) << std::max(f.exponent, 0); }));
  Value high = graph.map(MulFixed, {x, mantissa});
  if (llvm::all_of(factors, [](FixedPoint f) { return f.getRightShift() == 0; }))
    return high;

  // The top bit of `excess` says whether to take 1 off before rounding the shift upwards.
  Value excess = rounding == FixedPointRounding::Once ? graph.mul(graph.mul(x, mantissa), 2)
                 : ignoresNegatives                   ? Value()
                                                      : high;
  if (excess)
    high = graph.add(high, graph.map(And, {graph.map(Shr, {excess, 31}), each([](FixedPoint f) {
                                             return f.getRightShift() > 0 ? -1 : 0;
                                           })}));
  Value half = each([](FixedPoint f) { return (int64_t(1) << f.getRightShift()) / 2; });
  return graph.map(Shr,
                   {graph.add(high, half), each([](FixedPoint f) { return f.getRightShift(); })});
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

Value rescale(GraphBuilder &graph, Value x, ArrayRef<double> scales, FixedPointRounding rounding) {
  return multiplyByScales(graph, x, scales, rounding, /*ignoresNegatives=*/false);
}

Value requantize(GraphBuilder &graph, Value x, ArrayRef<double> scales, const QuantizedRange &range,
                 FixedPointRounding rounding) {
  x = multiplyByScales(graph, x, scales, rounding, range.lowest >= range.zeroPoint);
  x = graph.map(Max, {graph.add(x, double(range.zeroPoint)), double(range.lowest)});
  return graph.convert(graph.map(Min, {x, double(range.highest)}), range.type);
}

} // namespace tenon
