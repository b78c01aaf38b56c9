// Expresses integer arithmetic, comparisons, logic and exact float scaling through Expr.
#include "compiler/reference/SymbolicNumbers.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>

namespace tenon::reference {
namespace {

/// Longer expressions are left to run time; products of sums would otherwise grow exponentially.
constexpr unsigned maxAtoms = 64;
/// What multiplies or divides an extent in f32 takes no more than this from its 24 bits.
constexpr int64_t maxFloatFactor = 1 << 10;
constexpr size_t maxPremises = 32;

uint64_t getLargestCoefficient(const Expr &expr) {
  uint64_t largest = 0;
  for (const Term &term : expr.getTerms())
    largest = std::max<uint64_t>(largest, llvm::AbsoluteValue(term.coefficient));
  return largest;
}

/// Whether an expression over symbols can be reasoned about without wrapping around.
bool isModest(const Expr &expr, unsigned bits) {
  return expr.countAtoms() <= maxAtoms && getLargestCoefficient(expr) >> (bits / 2 + 1) == 0 &&
         llvm::AbsoluteValue(expr.getConstantTerm()) >> (bits - 2) == 0;
}

bool fits(const Expr &value, ElementType type) {
  unsigned bits = getByteSize(type) * 8;
  if (isUnsigned(type) && !provablyNonNegative(value))
    return false;
  if (bits >= 32 && !value.isConstant())
    return isModest(value, bits);
  if (bits == 64)
    return true;
  return isSigned(type) ? provablyLessEqual(llvm::minIntN(bits), value) &&
                              provablyLessEqual(value, llvm::maxIntN(bits))
                        : provablyLessEqual(value, int64_t(llvm::maxUIntN(bits)));
}

Expr less(const Expr &a, const Expr &b) {
  // min and max decide even against the extreme constants that exporters use for "no limit".
  Expr smaller = min(a, b);
  if (smaller == b)
    return 0;
  if (smaller == a && (!isModest(a, 64) || !isModest(b, 64)))
    return 1;
  return min(max(b - a, 0), 1);
}

Expr different(const Expr &a, const Expr &b) { return less(a, b) + less(b, a); }

/// Rounds toward zero. The divisor is not negative.
Expr truncatingDiv(const Expr &a, const Expr &b) {
  if (std::optional<Expr> quotient = exactDiv(a, b))
    return *quotient;
  return floorDiv(max(a, 0), b) - floorDiv(max(-a, 0), b);
}

std::optional<Expr> divide(Function function, const Expr &a, const Expr &b) {
  if (b == 0)
    return 0;
  if (!isModest(a, 64) || !isModest(b, 64))
    return std::nullopt;
  if (provablyLess(b, 0)) {
    std::optional<Expr> mirrored = divide(function, -a, -b);
    return mirrored && function != Function::Div ? -*mirrored : mirrored;
  }
  if (!provablyNonNegative(b))
    return std::nullopt;
  if (std::optional<Expr> quotient = exactDiv(a, b))
    return function == Function::Div ? *quotient * min(b, 1) : 0;
  Expr result = function == Function::Mod   ? floorMod(a, b)
                : function == Function::Div ? truncatingDiv(a, b)
                                            : a - truncatingDiv(a, b) * b;
  return result * min(b, 1);
}

std::optional<Expr> applyToIntegers(Function function, const Expr &a, const Expr &b, bool isBool) {
  switch (function) {
  case Function::Neg:
    return -a;
  case Function::Abs:
    return max(a, -a);
  case Function::Sign:
    return min(max(a, -1), 1);
  case Function::Not:
    return (isBool ? 1 : -1) - a;
  case Function::Add:
    return isBool ? max(a, b) : a + b;
  case Function::Sub:
    return a - b;
  case Function::Mul:
    if (!a.isConstant() && !isModest(b, 58))
      return std::nullopt;
    if (!b.isConstant() && !isModest(a, 58))
      return std::nullopt;
    return a * b;
  case Function::Div:
  case Function::Rem:
  case Function::Mod:
    return divide(function, a, b);
  case Function::Min:
    return min(a, b);
  case Function::Max:
    return max(a, b);
  case Function::And:
    return isBool ? std::optional(min(a, b)) : std::nullopt;
  case Function::Or:
    return isBool ? std::optional(max(a, b)) : std::nullopt;
  case Function::Xor:
    return isBool ? std::optional(different(a, b)) : std::nullopt;
  case Function::Eq:
    return 1 - different(a, b);
  case Function::Ne:
    return different(a, b);
  case Function::Lt:
    return less(a, b);
  case Function::Le:
    return 1 - less(b, a);
  case Function::Gt:
    return less(b, a);
  case Function::Ge:
    return 1 - less(a, b);
  default:
    return std::nullopt;
  }
}

std::optional<SymbolicNumber> applyToFloats(Function function, const SymbolicNumber &x,
                                            const SymbolicNumber &y) {
  if (function == Function::Floor)
    return {{floorDiv(x.numerator, x.denominator)}};
  if (function == Function::Ceil)
    return {{ceilDiv(x.numerator, x.denominator)}};
  if (function == Function::Trunc)
    return {{truncatingDiv(x.numerator, x.denominator)}};
  if (!llvm::isPowerOf2_64(x.denominator) || !llvm::isPowerOf2_64(y.denominator))
    return std::nullopt;

  int64_t common = std::max(x.denominator, y.denominator);
  Expr a = x.numerator * (common / x.denominator), b = y.numerator * (common / y.denominator);
  switch (function) {
  case Function::Mul:
    if (!x.numerator.isConstant() && !y.numerator.isConstant())
      return std::nullopt;
    return {{x.numerator * y.numerator, x.denominator * y.denominator}};
  case Function::Div:
    if (!b.isConstant() || b == 0)
      return std::nullopt;
    return {{b.getConstantTerm() < 0 ? -a : a, std::abs(b.getConstantTerm())}};
  case Function::Neg:
  case Function::Abs:
  case Function::Add:
  case Function::Sub:
  case Function::Min:
  case Function::Max:
    return {{*applyToIntegers(function, a, b, false), common}};
  default:
    if (std::optional<Expr> result = applyToIntegers(function, a, b, false);
        result && getInfo(function).result == FunctionInfo::Bool)
      return {{*result}};
    return std::nullopt;
  }
}

std::optional<SymbolicNumber> cast(const SymbolicNumber &x, ElementType type) {
  if (type == ElementType::Bool)
    return {{different(x.numerator, 0)}};
  if (isFloat(type) || x.denominator == 1)
    return x;
  return {{truncatingDiv(x.numerator, x.denominator)}};
}

std::optional<SymbolicNumber> select(const Expr &condition, const SymbolicNumber &x,
                                     const SymbolicNumber &y) {
  if (condition.isConstant())
    return condition == 0 ? y : x;
  if (x.denominator != y.denominator || !isModest(x.numerator, 32) || !isModest(y.numerator, 32))
    return std::nullopt;
  return {{y.numerator + condition * (x.numerator - y.numerator), x.denominator}};
}

bool isRepresentable(const SymbolicNumber &number, ElementType type) {
  if (type == ElementType::Bool)
    return isModest(number.numerator, 64);
  if (isInteger(type))
    return fits(number.numerator, type);
  return (type == ElementType::F32 || type == ElementType::F64) &&
         number.denominator <= maxFloatFactor && isModest(number.numerator, 24) &&
         getLargestCoefficient(number.numerator) <= maxFloatFactor;
}

/// k * n / n, which is k unless n is 0. A reshape that restates an extent so must get the same one.
std::optional<SymbolicNumber> cancel(const Expr &a, const Expr &b) {
  if (b.isConstant() || !provablyNonNegative(b) || !isModest(a, 64) || !isModest(b, 64))
    return std::nullopt;
  std::optional<Expr> quotient = exactDiv(a, b);
  if (!quotient)
    return std::nullopt;
  return {{*quotient, 1, {{b, 1, std::nullopt, "an extent is computed by dividing by {0}"}}}};
}

/// What keeps `type` from wrapping `number` around or rounding it, if that could happen.
std::optional<Premise> findPremiseOfType(const SymbolicNumber &number, ElementType type) {
  const Expr &value = number.numerator;
  if (type == ElementType::I32 || type == ElementType::U32) {
    int64_t most = type == ElementType::I32 ? INT32_MAX : UINT32_MAX;
    return {{value, -most, most, "an extent is computed in 32 bits, which cannot hold {0}"}};
  }
  if (type != ElementType::F32)
    return std::nullopt;
  // A power of two that divides every term goes into the exponent.
  auto factors = uint64_t(value.getConstantTerm()) | maxFloatFactor;
  for (const Term &term : value.getTerms())
    factors |= uint64_t(term.coefficient);
  int64_t most = int64_t(1) << 24;
  if (llvm::isPowerOf2_64(number.denominator))
    most <<= llvm::countr_zero(factors);
  return {{value, -most, most, "an extent is computed in f32, which would round {0}"}};
}

bool canGrow(Function function) {
  using enum Function;
  return llvm::is_contained({Cast, Add, Sub, Mul, Div, Not}, function);
}

} // namespace

Shape Premise::getConditions() const {
  Shape conditions;
  if (low)
    conditions.push_back(value - *low);
  if (high)
    conditions.push_back(*high - value);
  return conditions;
}

std::optional<SymbolicNumber> SymbolicNumber::fromFloat(double value) {
  for (int64_t denominator = 1; denominator <= maxFloatFactor; denominator *= 2) {
    double numerator = value * double(denominator);
    if (std::abs(numerator) < 0x1p22 && numerator == std::floor(numerator))
      return {{int64_t(numerator), denominator}};
  }
  return std::nullopt;
}

std::optional<SymbolicNumber> applySymbolically(Function function,
                                                llvm::ArrayRef<SymbolicNumber> operands,
                                                ElementType type, ElementType resultType,
                                                bool mayHavePremises) {
  const SymbolicNumber &x = operands.front(), &y = operands.back();
  if (function == Function::BitCast)
    return std::nullopt;
  std::optional<SymbolicNumber> result;
  if (function == Function::Cast)
    result = cast(x, resultType);
  else if (function == Function::Select)
    result = select(x.numerator, operands[1], y);
  else if (isFloat(type))
    result = applyToFloats(function, x, y);
  else if (function == Function::Div && mayHavePremises)
    result = cancel(x.numerator, y.numerator);
  if (!result && !isFloat(type) && function != Function::Select)
    if (std::optional<Expr> value =
            applyToIntegers(function, x.numerator, y.numerator, type == ElementType::Bool))
      result = {*value};
  if (!result || !isRepresentable(*result, resultType))
    return std::nullopt;

  std::vector<Premise> candidates = std::exchange(result->premises, {});
  if (canGrow(function) && (function != Function::Div || isFloat(type)))
    if (std::optional<Premise> premise = findPremiseOfType(*result, resultType))
      candidates.push_back(*premise);
  for (const SymbolicNumber &operand : operands)
    llvm::append_range(candidates, operand.premises);
  for (const Premise &premise : candidates)
    if (!llvm::is_contained(result->premises, premise) &&
        !llvm::all_of(premise.getConditions(), provablyNonNegative))
      result->premises.push_back(premise);
  return result->premises.size() <= (mayHavePremises ? maxPremises : 0) ? result : std::nullopt;
}

} // namespace tenon::reference
