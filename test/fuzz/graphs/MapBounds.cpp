// Bounds the error of an elementwise function: its own rounding, plus how far it moves when its
// operands go to the edges of their bounds.
#include "test/fuzz/graphs/ErrorBounds.h"

namespace tenon::fuzz {
namespace {

using enum Function;

bool isFinite(Number number) { return std::isfinite(getMagnitude(number)); }

/// Sums and products of a few such numbers are exact in f32, in any order.
bool isShort(Number number) {
  double scaled = number.real() * 64;
  return number.imag() == 0 && std::abs(scaled) <= 4096 && scaled == std::floor(scaled);
}

/// In units of `getRoundoff`, of the type that the function is computed in.
double countRoundings(Function function) {
  if (llvm::is_contained({Cast, Neg, Abs, Sign, Floor, Ceil, Round, Trunc, Min, Max, CopySign, Rem,
                          Real, Imag, Conj, Complex, Surrogate},
                         function))
    return 0;
  return llvm::is_contained({Add, Sub, Mul, Div, Mod, Sqrt}, function) ? 1 : 4;
}

class MapBounder {
public:
  MapBounder(MapOp op, ArrayRef<Bounded> operands, const HostTensor &result, const DimValues &dims)
      : op(op), function(op.getFunction()), operands(operands), result(result), dims(dims),
        from(operands[0].value.getElementType()), to(result.getElementType()) {
    for (auto [operand, list] : llvm::zip(operands, numbers))
      for (int64_t at : llvm::seq(result.getElementCount()))
        list.push_back(getNumber(operand.value, at));
    center = probe({0, 0});
  }

  HostTensor run() {
    HostTensor radius(ElementType::F64, result.getShape());
    auto *radii = radius.getMutableData<double>();
    SmallVector<Number> directions = {-1, 1}, none = {0};
    if (isComplex(from))
      directions = {{1, 1}, {1, -1}, {-1, 1}, {-1, -1}};
    for (Number first : canMove(0) ? directions : none)
      for (Number second : canMove(1) ? directions : none) {
        if (first == 0.0 && second == 0.0)
          continue;
        HostTensor edge = probe({first, second});
        for (int64_t at : llvm::seq(result.getElementCount()))
          radii[at] = std::max(radii[at], getDistance(getNumber(center, at), getNumber(edge, at)));
      }
    for (int64_t at : llvm::seq(result.getElementCount()))
      radii[at] = isErratic(at, radii[at]) ? unknown : 2 * radii[at] + getRounding(at);
    return radius;
  }

private:
  double getRadius(size_t operand, int64_t at) const {
    return operands[operand].radius.getData<double>()[at];
  }
  Number getOperand(size_t operand, int64_t at) const { return numbers[operand][at]; }
  bool hasExactOperands(int64_t at) const {
    return getRadius(0, at) == 0 && getRadius(operands.size() - 1, at) == 0;
  }
  bool isComplexFormula() const {
    return isComplex(from) && (function == Abs || countRoundings(function) > 0);
  }

  /// The sign of a zero is not defined after a sum, min or max.
  bool seesSignOfZero() const {
    return llvm::is_contained({Div, Pow, Atan2, CopySign, Complex}, function);
  }
  bool canMove(size_t operand) const {
    return operand < operands.size() &&
           (isComplexFormula() || seesSignOfZero() || !isExact(operands[operand]));
  }

  /// The function in f64, with each operand moved by its radius in the given direction.
  HostTensor probe(std::array<Number, 2> directions) const {
    Tensors moved;
    for (auto [number, operand] : llvm::enumerate(operands)) {
      HostTensor &tensor = moved.emplace_back(promote(from, ElementType::F64), result.getShape());
      for (int64_t at : llvm::seq(result.getElementCount())) {
        Number value = getOperand(number, at);
        double radius = getRadius(number, at);
        if (isComplexFormula())
          radius += 2 * getRoundoff(from) * getMagnitude(value) + 1e-200;
        else if (value == 0.0 && seesSignOfZero())
          radius += 1e-200;
        if (isFinite(value) && radius != 0 && radius != unknown)
          value += directions[number] * radius;
        if (isComplex(from))
          tensor.getMutableData<Number>()[at] = value;
        else
          tensor.getMutableData<double>()[at] = value.real();
      }
    }
    return evaluateAs(op, to >= ElementType::F16 ? promote(to, ElementType::F64) : to, moved, dims);
  }

  double getDistance(Number a, Number b) const {
    if (a == b || (!isComplex(to) && std::isnan(a.real()) && std::isnan(b.real())))
      return 0;
    return to >= ElementType::F16 && isFinite(a - b) ? getMagnitude(a - b) : unknown;
  }

  /// Whether the edges may tell nothing about what lies between them.
  bool isErratic(int64_t at, double spread) const {
    Number x = getOperand(0, at), y = getOperand(operands.size() - 1, at);
    double slack = getRadius(0, at) + (operands.size() > 1 ? getRadius(1, at) : 0);
    double size = getMagnitude(getNumber(center, at));
    if (slack == unknown || (std::isfinite(size) && size > getSafeLimit(to)))
      return true;
    if (isComplexFormula() && !(getMagnitude(x) + getMagnitude(y) + size < 1e15))
      return true;
    // The sign of a NaN is not defined.
    if (function == CopySign && std::isnan(y.real()))
      return true;
    if (function == Eq || function == Ne)
      return slack > 0 && std::abs(x - y) <= slack;
    if (function == Cast && to == ElementType::Bool)
      return slack > 0 && std::abs(x) <= slack;
    if (function == Rem || function == Mod)
      return slack > 0 && !(spread < 0.01 * std::abs(y) && slack < 0.01 * std::abs(y) &&
                            getRadius(1, at) * std::abs(x / y) < 0.01 * std::abs(y));
    // A negative base has a power only where the exponent is exactly an integer.
    if (function == Pow && !isComplex(from) && x.real() <= getRadius(0, at) && getRadius(1, at) > 0)
      return true;
    bool isCurved = countRoundings(function) > 1 || function == Div;
    return isCurved && (slack > 0.05 || spread > 0.1 * std::max(size, 1e-2));
  }

  double getRounding(int64_t at) const {
    Number value = getNumber(center, at), x = getOperand(0, at);
    Number y = getOperand(operands.size() - 1, at);
    if (to < ElementType::F16 || !isFinite(value))
      return 0;
    double roundings = isComplexFormula() ? 8 : countRoundings(function);
    if (hasExactOperands(at) &&
        (roundings == 0 || (llvm::is_contained({Add, Sub, Mul}, function) && isShort(x) &&
                            isShort(y) && isShort(value) && getNumber(result, at) == value)))
      return 0;
    // Constant terms may be summed first.
    double size = function == Add || function == Sub ? getMagnitude(x) + getMagnitude(y)
                                                     : getMagnitude(value);
    if (isComplexFormula() && function == Pow && x != 0.0)
      roundings *= 1 + std::abs(y * std::log(x));
    return size * (getRoundoff(to) + roundings * getRoundoff(getComputeType(to))) +
           getUnderflow(to);
  }

  MapOp op;
  Function function;
  ArrayRef<Bounded> operands;
  const HostTensor &result;
  const DimValues &dims;
  ElementType from, to;
  std::array<std::vector<Number>, 2> numbers;
  HostTensor center;
};

/// Only the bits of a number that is exact, and neither a zero nor NaN, are defined.
HostTensor boundBitCast(const Bounded &operand) {
  HostTensor radius(ElementType::F64, operand.value.getShape());
  bool hasFloats = isFloat(operand.value.getElementType());
  for (int64_t at : llvm::seq(radius.getElementCount()))
    if (operand.radius.getDouble(at) != 0 ||
        (hasFloats && !(std::abs(operand.value.getDouble(at)) > 0)))
      radius.set(at, unknown);
  return radius;
}

} // namespace

HostTensor boundMap(MapOp op, ArrayRef<Bounded> operands, const HostTensor &result,
                    const DimValues &dims) {
  if (op.getFunction() == BitCast)
    return boundBitCast(operands[0]);
  bool isSelect = op.getFunction() == Select;
  if (!isSelect && operands[0].value.getElementType() >= ElementType::F16)
    return MapBounder(op, operands, result, dims).run();

  // An integer is exact or unknown.
  HostTensor radius(ElementType::F64, result.getShape());
  for (int64_t at : llvm::seq(result.getElementCount())) {
    size_t other = isSelect ? 2 - operands[0].value.getInteger(at) : operands.size() - 1;
    radius.set(at, operands[0].radius.getDouble(at) + operands[other].radius.getDouble(at));
    if (std::abs(result.getDouble(at)) > getSafeLimit(result.getElementType()) && !isSelect)
      radius.set(at, unknown);
  }
  return radius;
}

} // namespace tenon::fuzz
