// Rounding, remainders and other float functions that need no approximation.
#include "compiler/codegen/math/Doubles.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace tenon::scalar {
namespace {

/// Takes a multiple of `divisor` from `rest`, which loses 26 bits or all that it has to lose. Both
/// are f32 values held in f64, where the quotient's whole part and its product are exact.
Lanes reduceRemainder(Lanes rest, Lanes divisor) {
  constexpr int64_t mantissaMask = (int64_t(1) << 52) - 1;
  Lanes raised = ((rest * 0x1p-27).bits() & ~mantissaMask) | (divisor.bits() & mantissaMask);
  Lanes step = select(raised.asFloat() > divisor, raised.asFloat(), divisor);
  return rest - (rest / step).toInteger(32).toFloat(64) * step;
}

/// The same with no wider type, a bit at a time. The step is more than half of `rest`, so their
/// difference is exact.
Lanes halveRemainder(Lanes rest, Lanes divisor) {
  int64_t mantissaMask = (int64_t(1) << getMantissaBits(rest)) - 1;
  Lanes raised = (rest.bits() & ~mantissaMask) | (divisor.bits() & mantissaMask);
  return rest - select(raised > rest.bits(), raised - (mantissaMask + 1), raised).asFloat();
}

Lanes remainderOfDouble(Lanes x, Lanes y) {
  // A NaN ends its lane's loop at once.
  Lanes divisor = abs(y), start = select((abs(x) < infinity) & (divisor > 0), abs(x), notANumber);
  // Scaling gives subnormal numbers their mantissas, and is exact both ways.
  auto scale = [](Lanes value, Lanes size, double factor) {
    return value * select(size < 1, value.splat(factor), 1);
  };
  Lanes normal = scale(divisor, divisor, 0x1p64);
  LanesList rest = repeatWhile(
      {start}, [&](const LanesList &state) { return state[0] >= divisor; },
      [&](const LanesList &state) -> LanesList {
        return {
            scale(halveRemainder(scale(state[0], state[0], 0x1p64), normal), state[0], 0x1p-64)};
      });
  return copySign(rest[0], x);
}

} // namespace

Lanes round(Lanes x) {
  if (x.target->hasRounding)
    return x.emit<mlir::math::RoundEvenOp>(x.value);
  // From here on every float is whole, so a sum that reaches it loses its fraction.
  double whole = x.getWidth() == 32 ? 0x1p23 : 0x1p52;
  Lanes a = abs(x);
  return select(a < whole, copySign(a + whole - whole, x), x);
}

Lanes floor(Lanes x) {
  if (x.target->hasRounding)
    return x.emit<mlir::math::FloorOp>(x.value);
  Lanes nearest = round(x);
  return nearest - select(nearest > x, x.splat(1), 0);
}

Lanes ceil(Lanes x) {
  return x.target->hasRounding ? x.emit<mlir::math::CeilOp>(x.value) : -floor(-x);
}

Lanes trunc(Lanes x) {
  return x.target->hasRounding ? x.emit<mlir::math::TruncOp>(x.value) : copySign(floor(abs(x)), x);
}

Lanes hypot(Lanes x, Lanes y) {
  // Scaling by a power of two keeps the larger square in range.
  auto [limit, factor] =
      x.getWidth() == 32 ? std::pair(0x1p50, 0x1p90) : std::pair(0x1p450, 0x1p700);
  Lanes a = abs(x), b = abs(y), size = a + b;
  auto pickScale = [&](double ifSmall) {
    return select(size > limit, 1 / ifSmall, select(size < 1 / limit, x.splat(ifSmall), 1));
  };
  Lanes scale = pickScale(factor), p = a * scale, q = b * scale;
  Lanes length = sqrt(mulAdd(p, p, q * q)) * pickScale(1 / factor);
  return select((a == infinity) | (b == infinity), infinity, length);
}

Lanes fmod(Lanes x, Lanes y) {
  if (isDouble(x) && inlinesDoubles(x))
    return remainderOfDouble(x, y);
  if (isDouble(x))
    return mapLanes({x, y}, [](const LanesList &lane) -> LanesList {
      return {lane[0].with(
          mlir::arith::RemFOp::create(*lane[0].builder, lane[0].value, lane[1].value))};
    })[0];

  if (!hasDoubles(x)) {
    // Tests of bits end the loop on any device, and take a subnormal divisor for zero.
    Lanes divisor = abs(y);
    Lanes isDefined =
        (abs(x).bits() < 0x7f800000) & (divisor.bits() >= 1 << mantissaBits) & ~isNan(y);
    LanesList rest = repeatWhile(
        {select(isDefined, abs(x), 0)},
        [&](const LanesList &state) { return isDefined & (state[0].bits() >= divisor.bits()); },
        [&](const LanesList &state) -> LanesList { return {halveRemainder(state[0], divisor)}; });
    return select(isDefined, copySign(rest[0], x), notANumber);
  }

  // A NaN ends its lane's loop at once.
  Lanes rest = select((abs(x) < infinity) & (abs(y) > 0), abs(x), notANumber).toFloat(64);
  Lanes divisor = abs(y).toFloat(64);
  LanesList result = repeatWhile(
      {rest}, [&](const LanesList &state) { return state[0] >= divisor; },
      [&](const LanesList &state) -> LanesList { return {reduceRemainder(state[0], divisor)}; });
  return copySign(result[0].toFloat(32), x);
}

std::optional<Lanes> trySimplePower(Lanes x, Lanes y) {
  std::optional<llvm::APFloat> constant = y.getFloatConstant();
  if (!constant)
    return std::nullopt;
  double exponent = constant->convertToDouble();
  // Unlike sqrt, pow takes -0 to +0 and -inf to +inf.
  auto root = [&] { return select(x == -infinity, infinity, abs(sqrt(x))); };
  if (exponent == 1)
    return x;
  if (exponent == 2)
    return x * x;
  if (exponent == 3)
    return x * x * x;
  if (exponent == -1)
    return 1 / x;
  if (exponent == 0.5)
    return root();
  if (exponent == -0.5)
    return 1 / root();
  return std::nullopt;
}

} // namespace tenon::scalar
