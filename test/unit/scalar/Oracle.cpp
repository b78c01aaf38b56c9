// The expected results. Nothing here is shared with the compiler.
#include "test/unit/scalar/Oracle.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <iomanip>
#include <sstream>

namespace tenon::test {
namespace {

using enum Function;
using Integer = __int128;

struct Format {
  int digits, minExponent;

  /// The exponent of the last place, at the size of `x`.
  int getLastPlace(Number x) const {
    return (x == 0 ? minExponent : std::max(std::ilogb(x), minExponent)) - digits + 1;
  }
  Number getOverflow() const { return std::ldexp(1.0L, 2 - minExponent); }
  Number round(Number x) const {
    if (!std::isfinite(x))
      return x;
    return std::ldexp(std::rint(std::ldexp(x, -getLastPlace(x))), getLastPlace(x));
  }
};

Format getFormat(ElementType type) {
  switch (type) {
  case ElementType::F16:
    return {11, -14};
  case ElementType::BF16:
    return {8, -126};
  case ElementType::F32:
    return {24, -126};
  default:
    return {53, -1022};
  }
}

Integer wrap(Integer x, ElementType type) {
  int unused = 128 - 8 * int(getByteSize(type));
  return isSigned(type) ? x << unused >> unused : Integer(__uint128_t(x << unused) >> unused);
}

Integer integerPower(Integer x, Integer y) {
  if (y < 0)
    return x == 1 || x == -1 ? integerPower(x, -y) : 0;
  if (y == 0)
    return 1;
  auto root = uint64_t(integerPower(x, y / 2));
  return root * root * uint64_t(y % 2 ? x : 1);
}

Integer applyToIntegers(Function function, Integer x, Integer y, ElementType type) {
  bool isBool = type == ElementType::Bool, isShiftedOut = y < 0 || y >= 8 * getByteSize(type);
  // clang-format off
  switch (function) {
  case Neg:  return -x;
  case Abs:  return x < 0 ? -x : x;
  case Sign: return (x > 0) - (x < 0);
  case Not:  return isBool ? !x : ~x;
  case Add:  return isBool ? x || y : x + y;
  case Sub:  return x - y;
  case Mul:  return uint64_t(x) * uint64_t(y);
  case Div:  return y ? x / y : 0;
  case Rem:  return y ? x % y : 0;
  case Mod:  return y ? (x % y + y) % y : 0;
  case Pow:  return integerPower(x, y);
  case Min:  return std::min(x, y);
  case Max:  return std::max(x, y);
  case And:  return x & y;
  case Or:   return x | y;
  case Xor:  return x ^ y;
  case MulFixed: return (__uint128_t(x) * __uint128_t(y) + (1ULL << (8 * getByteSize(type) - 2))) >> (8 * getByteSize(type) - 1);
  case MulHigh: return (__uint128_t(x) * __uint128_t(y) + (1ULL << (8 * getByteSize(type) - 1))) >> (8 * getByteSize(type));
  case Shl:  return isShiftedOut ? 0 : x << int(y);
  case Shr:  return isShiftedOut ? -(x < 0) : x >> int(y);
  default:   llvm::reportFatalInternalError("no oracle for this function of integers");
  }
  // clang-format on
}

template <typename Float>
Float floatModulo(Float x, Float y) {
  Float rest = std::fmod(x, y);
  if (rest == 0)
    return std::copysign(Float(0), y);
  return (rest < 0) == (y < 0) ? rest : rest + y;
}

template <typename Float>
Float applyToFloats(Function function, Float x, Float y) {
  // clang-format off
  switch (function) {
  case Neg:      return -x;
  case Abs:      return std::abs(x);
  case Sign:     return x > 0 ? 1 : x < 0 ? -1 : x;
  case Floor:    return std::floor(x);
  case Ceil:     return std::ceil(x);
  case Round:    return std::rint(x);
  case Trunc:    return std::trunc(x);
  case IsNan:    return std::isnan(x);
  case IsInf:    return std::isinf(x);
  case Sqrt:     return std::sqrt(x);
  case Exp:      return std::exp(x);
  case Expm1:    return std::expm1(x);
  case Log:      return std::log(x);
  case Log1p:    return std::log1p(x);
  case Sin:      return std::sin(x);
  case Cos:      return std::cos(x);
  case Tan:      return std::tan(x);
  case Asin:     return std::asin(x);
  case Acos:     return std::acos(x);
  case Atan:     return std::atan(x);
  case Sinh:     return std::sinh(x);
  case Cosh:     return std::cosh(x);
  case Tanh:     return std::tanh(x);
  case Asinh:    return std::asinh(x);
  case Acosh:    return std::acosh(x);
  case Atanh:    return std::atanh(x);
  case Erf:      return std::erf(x);
  case Sigmoid:  return 1 / (1 + std::exp(-x));
  case Add:      return x + y;
  case Sub:      return x - y;
  case Mul:      return x * y;
  case Div:      return x / y;
  case Rem:      return std::fmod(x, y);
  case Mod:      return floatModulo(x, y);
  case Pow:      return std::pow(x, y);
  case Min:      return std::isunordered(x, y) ? NAN : std::min(x, y);
  case Max:      return std::isunordered(x, y) ? NAN : std::max(x, y);
  case Atan2:    return std::atan2(x, y);
  case Hypot:    return std::hypot(x, y);
  case Surrogate: return x;
  case CopySign: return std::copysign(x, y);
  default:       llvm::reportFatalInternalError("no oracle for this function of floats");
  }
  // clang-format on
}

Number cast(Number x, ElementType from, ElementType to) {
  if (to == ElementType::Bool)
    return x != 0;
  if (!isFloat(from) || isFloat(to))
    return x;
  Number end = std::ldexp(1.0L, 8 * int(getByteSize(to)) - isSigned(to));
  return std::isnan(x) ? 0 : std::clamp(std::trunc(x), isSigned(to) ? -end : 0, end - 1);
}

std::array<Number, 3> getOperands(const Signature &signature, const Case &patterns) {
  std::array<Number, 3> numbers{};
  for (unsigned index = 0; index < signature.getOperandCount(); ++index)
    numbers[index] = decode(patterns[index], signature.getOperandType(index));
  if (signature.lastOperand)
    numbers[signature.getOperandCount() - 1] = *signature.lastOperand;
  return numbers;
}

/// The result before its last rounding.
Number getExpected(const Signature &signature, const Case &operands) {
  auto [x, y, z] = getOperands(signature, operands);
  ElementType type = signature.operandType;
  // clang-format off
  switch (signature.function) {
  case Cast:   return cast(x, type, signature.resultType);
  case BitCast: return decode(operands[0], signature.resultType);
  case Select: return x != 0 ? y : z;
  case Eq:     return x == y;
  case Ne:     return x != y;
  case Lt:     return x < y;
  case Le:     return x <= y;
  case Gt:     return x > y;
  case Ge:     return x >= y;
  default:     break;
  }
  // clang-format on
  if (!isFloat(type))
    return Number(wrap(applyToIntegers(signature.function, Integer(x), Integer(y), type), type));
  if (type == ElementType::F64 && isApproximate(signature))
    return applyToFloats(signature.function, x, y);
  if (type == ElementType::F64 || isApproximate(signature))
    return applyToFloats(signature.function, double(x), double(y));
  return applyToFloats(signature.function, float(x), float(y));
}

} // namespace

Number decode(Pattern pattern, ElementType type) {
  switch (type) {
  case ElementType::Bool:
    return uint8_t(pattern) != 0;
  case ElementType::F16: {
    int exponent = pattern >> 10 & 31, fraction = pattern & 1023;
    double size = exponent == 31  ? (fraction ? NAN : INFINITY)
                  : exponent == 0 ? std::ldexp(fraction, -24)
                                  : std::ldexp(1024 + fraction, exponent - 25);
    return pattern & 0x8000 ? -size : size;
  }
  case ElementType::BF16:
    return std::bit_cast<float>(uint32_t(pattern << 16));
  case ElementType::F32:
    return std::bit_cast<float>(uint32_t(pattern));
  case ElementType::F64:
    return std::bit_cast<double>(pattern);
  default:
    return Number(wrap(pattern, type));
  }
}

Pattern encode(Number number, ElementType type) {
  switch (type) {
  case ElementType::F16: {
    Format format = getFormat(type);
    Number size = std::min(std::abs(format.round(number)), format.getOverflow());
    if (std::isnan(size))
      return 0x7e00;
    int place = format.getLastPlace(size);
    return (std::signbit(number) << 15) + ((place + 24) << 10) + int(std::ldexp(size, -place));
  }
  case ElementType::BF16:
    return std::bit_cast<uint32_t>(float(getFormat(type).round(number))) >> 16;
  case ElementType::F32:
    return std::bit_cast<uint32_t>(float(number));
  case ElementType::F64:
    return std::bit_cast<uint64_t>(double(number));
  default:
    return Pattern(Integer(number)) & ~Pattern(0) >> (64 - 8 * getByteSize(type));
  }
}

bool isApproximate(const Signature &signature) {
  Function function = signature.function;
  return isFloat(signature.operandType) &&
         ((function >= Exp && function <= Sigmoid) || function == Pow || function == Atan2 ||
          function == Hypot);
}

double applyInF64(Function function, double x, double y) { return applyToFloats(function, x, y); }

std::vector<Pattern> runKernel(Kernel kernel, const Signature &signature,
                               llvm::ArrayRef<Case> cases) {
  size_t count = llvm::alignTo(cases.size(), 192); // whole vectors of every length that is tested
  std::array<std::vector<char>, 3> inputs;
  for (unsigned index = 0; index < signature.getOperandCount(); ++index) {
    size_t size = getByteSize(signature.getOperandType(index));
    inputs[index].resize(count * size);
    for (size_t position = 0; position < cases.size(); ++position)
      std::memcpy(&inputs[index][position * size], &cases[position][index], size);
  }

  size_t size = getByteSize(signature.resultType);
  std::vector<char> output(count * size);
  kernel(int64_t(count), output.data(), inputs[0].data(), inputs[1].data(), inputs[2].data());
  std::vector<Pattern> results(cases.size());
  for (size_t position = 0; position < cases.size(); ++position)
    std::memcpy(&results[position], &output[position * size], size);
  return results;
}

double measureError(const Signature &signature, const Case &operands, Pattern result) {
  ElementType type = signature.resultType;
  Number expected = getExpected(signature, operands);
  // A half is widened as it is loaded, so its bits are those of some NaN.
  if (ElementType from = signature.operandType;
      signature.function == BitCast && getComputeType(from) != from &&
      std::isnan(decode(operands[0], from)) && std::isnan(decode(result, from)))
    return 0;
  if (!isFloat(type))
    return result == encode(expected, type) ? 0 : INFINITY;

  Number actual = decode(result, type);
  if (std::isnan(expected) || std::isnan(actual))
    return std::isnan(expected) == std::isnan(actual) ? 0 : INFINITY;
  if (signature.function == Min || signature.function == Max) // either zero will do
    return actual == expected ? 0 : INFINITY;
  if (!isApproximate(signature))
    return result == encode(expected, type) ? 0 : INFINITY;
  if (std::signbit(actual) != std::signbit(expected))
    return INFINITY;

  // A result that overflows is infinite, and the step up to that counts as one more place.
  Format format = getFormat(type);
  if (std::abs(expected) >= format.getOverflow())
    return std::isinf(actual) ? 0 : INFINITY;
  if (expected == 0)
    return actual == 0 ? 0 : INFINITY;
  Number distance = std::min(std::abs(actual), format.getOverflow()) - std::abs(expected);
  return double(std::ldexp(std::abs(distance), -format.getLastPlace(expected)));
}

std::string describe(const Signature &signature, const Case &operands, Pattern result) {
  std::ostringstream text;
  text << std::setprecision(20) << signature.getName();
  std::array<Number, 3> numbers = getOperands(signature, operands);
  for (unsigned index = 0; index < signature.getOperandCount(); ++index)
    text << (index ? ", " : "(") << numbers[index];
  text << ") gave " << decode(result, signature.resultType) << ", not "
       << getExpected(signature, operands);
  return text.str();
}

} // namespace tenon::test
