// Formulas for the complex functions that do not overflow or cancel where the result would not.
// Branch cuts follow C99: the sign of a zero picks the side.
#include "compiler/transforms/ComplexArithmetic.h"

#include "compiler/dialect/Constants.h"

#include <cfloat>
#include <cmath>

namespace tenon {
namespace {

using enum Function;

/// Each formula names its operands z = a + bi and w = c + di.
class Formulas {
public:
  Formulas(GraphBuilder &graph, ElementType type)
      : graph(graph), isDouble(type == ElementType::F64) {}

  ComplexParts apply(Function function, ComplexParts z, ComplexParts w) {
    switch (function) {
    case Neg:
      return {of(Neg, z.real), of(Neg, z.imaginary)};
    case Conj:
      return {z.real, of(Neg, z.imaginary)};
    case Add:
    case Sub:
    case Surrogate:
      return {of(function, z.real, w.real), of(function, z.imaginary, w.imaginary)};
    case Mul:
      return multiply(z, w);
    case Div:
      return divide(z, w);
    case Pow:
      return power(z, w);
    case Sqrt:
      return squareRoot(z);
    case Exp:
      return exponential(z);
    case Log:
      return logarithm(z);
    case Sinh:
      return hyperbolic(z, Sinh, Cosh);
    case Cosh:
      return hyperbolic(z, Cosh, Sinh);
    case Tanh:
      return hyperbolicTangent(z);
    case Sin:
      return overI(hyperbolic(timesI(z), Sinh, Cosh));
    case Cos:
      return hyperbolic(timesI(z), Cosh, Sinh);
    case Tan:
      return overI(hyperbolicTangent(timesI(z)));
    default:
      llvm_unreachable("not a function from complex numbers to complex numbers");
    }
  }

private:
  using Operand = GraphBuilder::Operand;

  template <typename... Operands>
  Value of(Function function, Operands... operands) {
    return graph.map(function, {Operand(operands)...});
  }
  Value add(Operand x, Operand y) { return graph.add(x, y); }
  Value sub(Operand x, Operand y) { return graph.sub(x, y); }
  Value mul(Operand x, Operand y) { return graph.mul(x, y); }
  Value div(Operand x, Operand y) { return graph.div(x, y); }
  Value select(Value condition, Operand x, Operand y) { return graph.select(condition, x, y); }
  Value number(double value) {
    return graph.scalar(isDouble ? ElementType::F64 : ElementType::F32, value);
  }
  double getLargest() const { return isDouble ? DBL_MAX : FLT_MAX; }
  Value largerMagnitude(ComplexParts z) { return of(Max, of(Abs, z.real), of(Abs, z.imaginary)); }

  ComplexParts timesI(ComplexParts z) { return {of(Neg, z.imaginary), z.real}; }
  ComplexParts overI(ComplexParts z) { return {z.imaginary, of(Neg, z.real)}; }
  ComplexParts scale(ComplexParts z, Value factor) {
    return {mul(z.real, factor), mul(z.imaginary, factor)};
  }

  ComplexParts multiply(ComplexParts z, ComplexParts w) {
    auto [a, b] = z;
    auto [c, d] = w;
    return {sub(mul(a, c), mul(b, d)), add(mul(a, d), mul(b, c))};
  }

  /// Smith's method: dividing through by the divisor's larger part avoids squaring it.
  ComplexParts divide(ComplexParts z, ComplexParts w) {
    Value isHuge = of(Gt, of(Max, largerMagnitude(z), largerMagnitude(w)), getLargest() / 2);
    Value factor = select(isHuge, number(0.5), 1);
    auto [a, b] = scale(z, factor);
    auto [c, d] = scale(w, factor);
    Value isFlat = of(Ge, of(Abs, c), of(Abs, d));
    Value larger = select(isFlat, c, d), smaller = select(isFlat, d, c);
    Value ratio = select(of(Eq, smaller, 0), smaller, div(smaller, larger));
    Value denominator = add(larger, mul(smaller, ratio));
    Value ar = mul(a, ratio), br = mul(b, ratio);
    return {div(select(isFlat, add(a, br), add(ar, b)), denominator),
            div(select(isFlat, sub(b, ar), sub(br, a)), denominator)};
  }

  /// The larger part is sqrt((|a| + |z|) / 2), which cannot cancel; the other follows by division.
  ComplexParts squareRoot(ComplexParts z) {
    auto [a, b] = z;
    Value magnitude = largerMagnitude(z);
    Value root = select(of(Gt, magnitude, getLargest() / 4), 0.5,
                        select(of(Lt, magnitude, 0x1p-100), number(0x1p30), 1));
    auto [x, y] = scale(z, mul(root, root));
    Value larger = div(of(Sqrt, mul(add(of(Abs, x), of(Hypot, x, y)), 0.5)), root);
    Value smaller = select(of(Eq, larger, 0), 0, div(of(Abs, b), mul(larger, 2)));
    Value isInfinite = of(IsInf, b), isLeft = of(Lt, a, 0);
    return {select(isInfinite, INFINITY, select(isLeft, smaller, larger)),
            select(isInfinite, b, of(CopySign, select(isLeft, larger, smaller), b))};
  }

  /// exp(a) alone can overflow when its products with cos(b) and sin(b) do not.
  ComplexParts exponential(ComplexParts z) {
    auto [a, b] = z;
    Value half = of(Exp, mul(a, 0.5));
    return {mul(mul(half, of(Cos, b)), half),
            select(of(Eq, b, 0), b, mul(mul(half, of(Sin, b)), half))};
  }

  ComplexParts logarithm(ComplexParts z) {
    auto [a, b] = z;
    Value larger = largerMagnitude(z), smaller = of(Min, of(Abs, a), of(Abs, b));
    // Near the unit circle the logarithm is small, and needs |z|^2 - 1 without cancellation.
    Value isNear = of(And, of(Gt, larger, 0.5), of(Lt, larger, 2));
    Value excess = add(mul(sub(larger, 1), add(larger, 1)), mul(smaller, smaller));
    Value ratio = select(of(Or, of(Eq, larger, 0), of(IsInf, larger)), 0, div(smaller, larger));
    Value rest = mul(of(Log1p, select(isNear, excess, mul(ratio, ratio))), 0.5);
    return {add(select(isNear, 0, of(Log, larger)), rest), of(Atan2, b, a)};
  }

  /// sinh and cosh are f(a) cos(b) + f'(a) sin(b) i.
  ComplexParts hyperbolic(ComplexParts z, Function function, Function derivative) {
    auto [a, b] = z;
    Value slope = of(derivative, a);
    // On the real axis the result is real, even where it overflows.
    slope = select(of(Eq, b, 0), of(Sign, slope), slope);
    return {mul(of(function, a), of(Cos, b)), mul(slope, of(Sin, b))};
  }

  /// Kahan's formula, which stays accurate next to the poles. Far from the imaginary axis it would
  /// overflow, and the real part has long been rounded to 1.
  ComplexParts hyperbolicTangent(ComplexParts z) {
    auto [a, b] = z;
    Value tangent = of(Tan, b), secantSquared = add(mul(tangent, tangent), 1), sine = of(Sinh, a);
    Value denominator = add(mul(secantSquared, mul(sine, sine)), 1);
    Value isFar = of(Gt, of(Abs, a), isDouble ? 22 : 11);
    Value tail = mul(mul(div(tangent, secantSquared), 4), of(Exp, mul(of(Abs, a), -2)));
    return {
        select(isFar, of(Sign, a), div(mul(mul(secantSquared, of(Cosh, a)), sine), denominator)),
        select(isFar, tail, div(tangent, denominator))};
  }

  ComplexParts power(ComplexParts z, ComplexParts w) {
    std::optional<HostTensor> c = getSplat(w.real), d = getSplat(w.imaginary);
    if (c && d && c->getDouble(0) == 2 && d->getDouble(0) == 0)
      return multiply(z, z);
    ComplexParts general = exponential(multiply(w, logarithm(z)));
    Value isOne = of(Eq, largerMagnitude(w), 0);
    Value isZero = of(And, of(Eq, largerMagnitude(z), 0), of(Gt, w.real, 0));
    return {select(isOne, 1, select(isZero, 0, general.real)),
            select(of(Or, isOne, isZero), 0, general.imaginary)};
  }

  GraphBuilder &graph;
  bool isDouble;
};

} // namespace

ComplexParts applyComplex(GraphBuilder &graph, Function function, ArrayRef<ComplexParts> operands) {
  return Formulas(graph, elementTypeOf(operands[0].real))
      .apply(function, operands.front(), operands.back());
}

} // namespace tenon
