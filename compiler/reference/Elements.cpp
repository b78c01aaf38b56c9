// Casts between every element type and the evaluator's wide types.
#include "compiler/reference/Elements.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

namespace tenon::reference {
namespace {

/// A 16-bit IEEE float. APFloat would do, but is too slow for whole weights.
template <int fractionBits>
struct Half {
  static constexpr int bias = (1 << (14 - fractionBits)) - 1;
  static constexpr int one = 1 << fractionBits;
  static constexpr int infinity = 0x8000 - one;

  uint16_t bits;

  static Half round(double value) {
    int sign = std::signbit(value) ? 0x8000 : 0;
    if (!std::isfinite(value))
      return {uint16_t(sign | infinity | (std::isnan(value) ? one / 2 : 0))};
    int exponent = std::max(std::ilogb(value), 1 - bias);
    // The leading 1 of the significand, and any carry out of it, add to the exponent's field.
    int significand = int(std::nearbyint(std::ldexp(std::abs(value), fractionBits - exponent)));
    return {uint16_t(sign | std::min((exponent + bias - 1) * one + significand, infinity))};
  }

  double widen() const {
    int field = (bits & 0x7fff) / one, fraction = bits % one;
    double magnitude = field * one == infinity ? (fraction ? NAN : INFINITY)
                       : field == 0 ? std::ldexp(fraction, 1 - bias - fractionBits)
                                    : std::ldexp(one + fraction, field - bias - fractionBits);
    return bits & 0x8000 ? -magnitude : magnitude;
  }
};

template <typename T>
concept IsHalf = requires { T::bias; };
template <typename T>
concept IsComplex = requires(T value) { value.imag(); };

template <typename To, typename From>
To convert(From value) {
  if constexpr (IsHalf<From>) {
    return convert<To>(value.widen());
  } else if constexpr (std::same_as<To, bool>) {
    return value != From();
  } else if constexpr (IsComplex<From> && IsComplex<To>) {
    return To(value);
  } else if constexpr (IsComplex<From>) {
    return convert<To>(value.real());
  } else if constexpr (IsComplex<To>) {
    return To(typename To::value_type(value));
  } else if constexpr (IsHalf<To>) {
    return To::round(double(value));
  } else if constexpr (std::integral<To> && std::floating_point<From>) {
    using Limits = std::numeric_limits<To>;
    return std::isnan(value)              ? 0
           : value <= From(Limits::min()) ? Limits::min()
           : value >= From(Limits::max()) ? Limits::max()
                                          : To(value);
  } else {
    return To(value);
  }
}

/// Calls `visit` with a value of the C++ type that stores `type`.
template <typename Visitor>
void visitStorageType(ElementType type, Visitor visit) {
  // In the order of ElementType.
  using Types =
      std::tuple<bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
                 Half<10>, Half<7>, float, double, std::complex<float>, Complex>;
  unsigned position = 0;
  std::apply([&](auto... value) { ((position++ == unsigned(type) ? visit(value) : void()), ...); },
             Types());
}

} // namespace

template <typename Wide>
void load(const HostTensor &tensor, int64_t start, llvm::MutableArrayRef<Wide> values) {
  // A file may hold any byte where a bool belongs.
  if (tensor.getElementType() == ElementType::Bool) {
    std::transform(tensor.getData() + start, tensor.getData() + start + values.size(),
                   values.begin(), [](char byte) { return Wide(byte != 0); });
    return;
  }
  visitStorageType(tensor.getElementType(), [&]<typename T>(T) {
    llvm::transform(llvm::ArrayRef(tensor.getData<T>() + start, values.size()), values.begin(),
                    [](T value) { return convert<Wide>(value); });
  });
}

template <typename Wide>
void store(HostTensor &tensor, int64_t start, llvm::ArrayRef<Wide> values) {
  visitStorageType(tensor.getElementType(), [&]<typename T>(T) {
    llvm::transform(values, tensor.getMutableData<T>() + start,
                    [](Wide value) { return convert<T>(value); });
  });
}

template void load(const HostTensor &, int64_t, llvm::MutableArrayRef<int64_t>);
template void load(const HostTensor &, int64_t, llvm::MutableArrayRef<uint64_t>);
template void load(const HostTensor &, int64_t, llvm::MutableArrayRef<double>);
template void load(const HostTensor &, int64_t, llvm::MutableArrayRef<Complex>);
template void store(HostTensor &, int64_t, llvm::ArrayRef<int64_t>);
template void store(HostTensor &, int64_t, llvm::ArrayRef<uint64_t>);
template void store(HostTensor &, int64_t, llvm::ArrayRef<double>);
template void store(HostTensor &, int64_t, llvm::ArrayRef<Complex>);

} // namespace tenon::reference
