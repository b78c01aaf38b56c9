// "Qn" is a 32-bit number with n bits before the point, besides the sign.
#include "compiler/import/tflite/FixedPoint.h"

#include "compiler/import/decompose/Activations.h"
#include "compiler/import/decompose/Quantized.h"

namespace tenon::tflite {
namespace {

using enum Function;
using enum ElementType;

int64_t toFixed(double value, int integerBits) {
  return std::llround(std::ldexp(value, 31 - integerBits));
}
int64_t multiplyHigh(int64_t a, int64_t b) { return (a * b + (1 << 30)) >> 31; }
int64_t shiftRounding(int64_t x, int bits) { return (x + (1 << (bits - 1)) - (x < 0)) >> bits; }

/// From Q5, not positive, to Q0: a polynomial around -1/8 for the last quarter, and a factor for
/// each bit of the rest.
int64_t exponential(int64_t x) {
  if (x == 0)
    return INT32_MAX;
  constexpr int64_t quarter = 1 << 24;
  int64_t last = (x & (quarter - 1)) - quarter, t = last * 32 + toFixed(0.125, 0);
  int64_t square = multiplyHigh(t, t);
  int64_t higher = shiftRounding(multiplyHigh(square, square), 2) + multiplyHigh(square, t);
  higher = shiftRounding(multiplyHigh(higher, toFixed(1.0 / 3, 0)) + square, 1);
  int64_t center = toFixed(std::exp(-0.125), 0), result = center + multiplyHigh(center, t + higher);
  for (int bit : llvm::seq(7))
    if ((last - x) & (quarter << bit))
      result = multiplyHigh(result, toFixed(std::exp(-std::ldexp(0.25, bit)), 0));
  return result;
}

/// In Q0, for each distance from the largest element. Those too far for Q5 count for nothing.
HostTensor tabulateExponentials(double scale) {
  constexpr int fractionBits = 26;
  Multiplier step(std::clamp(std::ldexp(scale, fractionBits), 1.0, double(INT32_MAX)));
  int64_t farthest = (int64_t(31) << fractionBits) >> step.exponent;
  HostTensor table(I32, 256);
  for (int64_t distance : llvm::seq(std::min<int64_t>(farthest + 1, 256)))
    table.getMutableData<int32_t>()[distance] =
        int32_t(exponential(multiplyHigh(-(distance << step.exponent), step.mantissa)));
  return table;
}

/// Of i32 tensors.
Value multiplyHigh(GraphBuilder &graph, GraphBuilder::Operand a, GraphBuilder::Operand b) {
  return graph.map(MulFixed, {a, b});
}

/// From a number between 1/2 and 1 to half its reciprocal, both in Q0, by Newton's method in Q2.
Value halveReciprocal(GraphBuilder &graph, Value x) {
  Value estimate = multiplyHigh(graph, x, double(toFixed(-32.0 / 17, 2)));
  estimate = graph.add(estimate, double(toFixed(48.0 / 17, 2)));
  for (int round = 0; round < 3; ++round) {
    Value error = graph.sub(double(toFixed(1, 2)), multiplyHigh(graph, x, estimate));
    estimate = graph.add(estimate, graph.mul(multiplyHigh(graph, estimate, error), 4));
  }
  Value overflows = graph.map(Ge, {estimate, 0x1p30});
  return graph.select(overflows, INT32_MAX, graph.mul(estimate, 2));
}

/// x / 2^bits, for 1 bit or more. Ties go up, and nothing overflows.
Value shiftRounding(GraphBuilder &graph, Value x, Value bits) {
  return graph.map(Shr, {graph.add(graph.map(Shr, {x, graph.sub(bits, 1)}), 1), 1});
}

/// The same, but ties go away from zero.
Value shiftAwayFromZero(GraphBuilder &graph, Value x, int bits) {
  return shiftRounding(graph, graph.add(x, graph.map(Shr, {x, 31})), graph.scalar(I32, bits));
}

} // namespace

// The divisor goes into the mantissa, which is then not brought back to its full 31 bits.
Value scaleMeanInFixedPoint(GraphBuilder &graph, Value sum, double scale, int64_t count) {
  Multiplier multiplier(scale);
  int bits = std::clamp(std::min<int>(llvm::Log2_64(count), 31 + multiplier.exponent), 0, 32);
  int exponent = multiplier.exponent - bits;
  sum = graph.mul(sum, std::ldexp(1, std::clamp(exponent, 0, 30)));
  int64_t mantissa = (multiplier.mantissa << bits) / count;
  sum = multiplyHigh(graph, sum, double(mantissa));
  return exponent < 0 ? shiftAwayFromZero(graph, sum, -exponent) : sum;
}

Value softmaxInFixedPoint(GraphBuilder &graph, Value x, double scale) {
  constexpr int sumBits = 12;
  x = graph.convert(x, I32);
  Value distances = graph.sub(graph.reduce(Max, x, -1), x);
  Value terms = graph.take(graph.constant(tabulateExponentials(scale)), distances, 0);
  Value sum = graph.convert(shiftRounding(graph, terms, graph.scalar(I32, sumBits)), I64);
  sum = graph.reduce(Add, sum, -1);

  // The sum is at least 1. It is 2^exponent times a number from 1 to 2, which is then halved.
  Value exponent = graph.scalar(I64, 0);
  for (double bits : {16, 8, 4, 2, 1}) {
    Value raised = graph.add(exponent, bits);
    Value fits = graph.map(Ge, {graph.map(Shr, {sum, raised}), std::ldexp(1, 31 - sumBits)});
    exponent = graph.select(fits, raised, exponent);
  }
  Value half = graph.map(Shr, {graph.mul(sum, std::ldexp(1, sumBits - 1)), exponent});
  Value shares = multiplyHigh(graph, halveReciprocal(graph, graph.convert(half, I32)), terms);
  return shiftRounding(graph, shares, graph.add(graph.convert(exponent, I32), 31 - 8));
}

// All steps are 16 bits wide. The gate runs from -1 to 1 as the input runs from -3 to 3.
Value hardSwishInFixedPoint(GraphBuilder &graph, Value x, float inputScale, float outputScale) {
  Multiplier toOutput(inputScale / 128 / outputScale), toGate(inputScale / 128 / (3.0F / 32768));
  if (toOutput.exponent > 0)
    return graph.fail("the output's scale must be more than 1/128 of the input's");
  auto multiply = [&](Value value, const Multiplier &by) {
    auto mantissa = double(std::min<int64_t>((by.mantissa + 0x8000) >> 16, INT16_MAX));
    return graph.map(Shr, {graph.add(graph.mul(value, mantissa), 0x4000), 15});
  };
  auto shift = [&](Value value, int bits) {
    if (bits < 0)
      return shiftAwayFromZero(graph, value, -bits);
    return clamp(graph, graph.mul(value, 1 << std::min(bits, 15)), INT16_MIN, INT16_MAX);
  };
  x = graph.mul(x, 128);
  int early = std::max(toGate.exponent - 1, 0);
  Value gate = shift(multiply(shift(x, early), toGate), toGate.exponent - early);
  gate = graph.map(Shr, {graph.add(gate, 0x8000), 1});
  return shift(graph.div(graph.mul(gate, multiply(x, toOutput)), 0x8000), toOutput.exponent);
}

} // namespace tenon::tflite
