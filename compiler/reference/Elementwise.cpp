// The meaning of each row of Functions.def. Results are computed wide, and round or wrap once,
// when they are stored.
#include "compiler/reference/Elements.h"
#include "compiler/reference/Kernels.h"

#include <cmath>

namespace tenon::reference {
namespace {

/// Applies a scalar function to every element, a block at a time so that little memory is needed.
template <typename Wide>
struct Mapper {
  ArrayRef<HostTensor> inputs;
  HostTensor &result;

  template <typename Result>
  void forEachBlock(llvm::function_ref<void(const Wide *, const Wide *, Result *, int64_t)> apply) {
    int64_t total = result.getElementCount(), blockSize = std::min<int64_t>(total, 1024);
    std::vector<Wide> x(blockSize), y(blockSize);
    std::vector<Result> values(blockSize);
    for (int64_t start = 0; start < total; start += blockSize) {
      size_t count = std::min(blockSize, total - start);
      load<Wide>(inputs[0], start, {x.data(), count});
      if (inputs.size() > 1)
        load<Wide>(inputs[1], start, {y.data(), count});
      apply(x.data(), y.data(), values.data(), int64_t(count));
      store<Result>(result, start, {values.data(), count});
    }
  }

  template <typename Body>
  void operator()(Body body) {
    using Result =
        std::conditional_t<std::same_as<decltype(body(Wide(), Wide())), Complex>, Complex, Wide>;
    forEachBlock<Result>([&](const Wide *x, const Wide *y, Result *values, int64_t count) {
      for (int64_t position = 0; position < count; ++position)
        values[position] = Result(body(x[position], y[position]));
    });
  }
};

// One function of the operands `x` and `y`.
#define ROW(name, expression)                                                                      \
  case Function::name:                                                                             \
    return map([&](Wide x, Wide y) { return expression; })

/// Gives a remainder the sign of its divisor.
template <typename Wide>
Wide followDivisor(Wide remainder, Wide divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

template <std::integral Wide>
bool isMinusOne(Wide value) {
  return std::is_signed_v<Wide> && value == Wide(-1);
}

template <std::integral Wide>
Wide remainder(Wide x, Wide y) {
  return y == 0 || isMinusOne(y) ? 0 : x % y;
}

template <std::integral Wide>
Wide power(Wide x, Wide y) {
  if (y < 0 && x != 1 && !isMinusOne(x))
    return 0;
  uint64_t result = 1;
  for (uint64_t base = x, exponent = y; exponent != 0; exponent >>= 1, base *= base)
    result *= exponent & 1 ? base : 1;
  return Wide(result);
}

Complex power(Complex x, Complex y) {
  if (y == 0.0)
    return 1;
  return x == 0.0 && y.real() > 0 ? 0 : std::exp(y * std::log(x));
}

/// The functions that C++ spells the same way for every type.
template <typename Wide>
void applyCommon(Function function, Mapper<Wide> map) {
  if constexpr (!std::same_as<Wide, Complex>) {
    switch (function) {
      ROW(Sign, x > 0 ? Wide(1) : x < 0 ? Wide(-1) : x);
      ROW(Min, x < y || x != x ? x : y);
      ROW(Max, x > y || x != x ? x : y);
      ROW(Lt, x < y);
      ROW(Le, x <= y);
      ROW(Gt, x > y);
      ROW(Ge, x >= y);
    default:
      break;
    }
  }
  switch (function) {
    ROW(Cast, x);
    ROW(Eq, x == y);
    ROW(Ne, x != y);
  default:
    llvm_unreachable("the verifier refuses a function on a type that it does not accept");
  }
}

template <typename Wide>
void applyInexact(Function function, Mapper<Wide> map) {
  switch (function) {
    ROW(Neg, -x);
    ROW(Abs, std::abs(x));
    ROW(Surrogate, x);
    ROW(Sqrt, std::sqrt(x));
    ROW(Exp, std::exp(x));
    ROW(Log, std::log(x));
    ROW(Sin, std::sin(x));
    ROW(Cos, std::cos(x));
    ROW(Tan, std::tan(x));
    ROW(Sinh, std::sinh(x));
    ROW(Cosh, std::cosh(x));
    ROW(Tanh, std::tanh(x));
    ROW(Add, x + y);
    ROW(Sub, x - y);
    ROW(Mul, x * y);
    ROW(Div, x / y);
  default:
    return applyCommon(function, map);
  }
}

template <std::integral Wide>
void apply(Function function, Mapper<Wide> map) {
  ElementType type = map.inputs[0].getElementType();
  uint64_t width = getByteSize(type) * 8;
  switch (function) {
    ROW(Neg, -uint64_t(x));
    ROW(Abs, x < 0 ? -uint64_t(x) : x);
    ROW(Not, type == ElementType::Bool ? !x : ~x);
    ROW(Add, uint64_t(x) + y);
    ROW(Sub, uint64_t(x) - y);
    ROW(Mul, uint64_t(x) * y);
    ROW(Div, y == 0 ? 0 : isMinusOne(y) ? -uint64_t(x) : x / y);
    ROW(Rem, remainder(x, y));
    ROW(Mod, followDivisor(remainder(x, y), y));
    ROW(Pow, power(x, y));
    ROW(And, x & y);
    ROW(Or, x | y);
    ROW(Xor, x ^ y);
    ROW(MulFixed,
        uint64_t((__uint128_t(x) * __uint128_t(y) + (uint64_t(1) << (width - 2))) >> (width - 1)));
    ROW(MulHigh,
        uint64_t((__uint128_t(x) * __uint128_t(y) + (uint64_t(1) << (width - 1))) >> width));
    ROW(Shl, uint64_t(y) < width ? uint64_t(x) << y : 0);
    ROW(Shr, uint64_t(y) < width ? x >> y : x < 0 ? Wide(-1) : 0);
  default:
    return applyCommon(function, map);
  }
}

void apply(Function function, Mapper<double> map) {
  using Wide = double;
  switch (function) {
    ROW(Floor, std::floor(x));
    ROW(Ceil, std::ceil(x));
    ROW(Round, std::nearbyint(x));
    ROW(Trunc, std::trunc(x));
    ROW(IsNan, std::isnan(x));
    ROW(IsInf, std::isinf(x));
    ROW(Expm1, std::expm1(x));
    ROW(Log1p, std::log1p(x));
    ROW(Asin, std::asin(x));
    ROW(Acos, std::acos(x));
    ROW(Atan, std::atan(x));
    ROW(Asinh, std::asinh(x));
    ROW(Acosh, std::acosh(x));
    ROW(Atanh, std::atanh(x));
    ROW(Erf, std::erf(x));
    ROW(Sigmoid, x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x)));
    ROW(Rem, std::fmod(x, y));
    ROW(Mod, std::copysign(followDivisor(std::fmod(x, y), y), y));
    ROW(Pow, std::pow(x, y));
    ROW(Atan2, std::atan2(x, y));
    ROW(Hypot, std::hypot(x, y));
    ROW(CopySign, std::copysign(x, y));
    ROW(Complex, Complex(x, y));
  default:
    return applyInexact(function, map);
  }
}

void apply(Function function, Mapper<Complex> map) {
  using Wide = Complex;
  switch (function) {
    ROW(Real, x.real());
    ROW(Imag, x.imag());
    ROW(Conj, std::conj(x));
    ROW(Pow, power(x, y));
  default:
    return applyInexact(function, map);
  }
}

#undef ROW

void select(ArrayRef<HostTensor> inputs, HostTensor &result) {
  int64_t size = getByteSize(result.getElementType());
  for (int64_t position : llvm::seq(result.getElementCount()))
    std::copy_n(inputs[inputs[0].getData()[position] ? 1 : 2].getData() + position * size, size,
                result.getMutableData() + position * size);
}

} // namespace

void evaluateMap(Function function, ArrayRef<HostTensor> inputs, HostTensor &result) {
  if (function == Function::Select)
    return select(inputs, result);
  if (function == Function::BitCast) {
    llvm::copy(inputs[0].getBytes(), result.getMutableData());
    return;
  }
  visitWideType(inputs[0].getElementType(),
                [&]<typename Wide>(Wide) { apply(function, Mapper<Wide>{inputs, result}); });
}

} // namespace tenon::reference
