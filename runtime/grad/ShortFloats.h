// f16 and bf16 as storage for floats, since not every compiler and CPU has such types.
#ifndef TENON_RUNTIME_GRAD_SHORTFLOATS_H
#define TENON_RUNTIME_GRAD_SHORTFLOATS_H

#include <bit>
#include <cstdint>

namespace tenon::runtime {

// Both round to nearest, with ties to even.

class Half {
public:
  explicit Half(float value) {
    uint32_t single = std::bit_cast<uint32_t>(value), magnitude = single & 0x7FFFFFFF;
    bits = single >> 16 & 0x8000;
    if (magnitude > 0x7F800000)
      bits |= 0x7E00;
    else if (magnitude >= std::bit_cast<uint32_t>(65520.0F))
      bits |= 0x7C00;
    else if (magnitude < std::bit_cast<uint32_t>(0x1p-14F)) // The last bit of 0.5 is worth 2^-24.
      bits |= std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7FF;
    else
      bits |= (magnitude - biasGap + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  }

  explicit operator float() const {
    uint32_t magnitude = bits & 0x7FFF;
    float value =
        magnitude < 0x400
            ? static_cast<float>(magnitude) * 0x1p-24F
            : std::bit_cast<float>((magnitude << 13) + (magnitude < 0x7C00 ? 1 : 2) * biasGap);
    return bits & 0x8000 ? -value : value;
  }

private:
  static constexpr uint32_t biasGap = (127 - 15) << 23;
  uint16_t bits;
};

class Brain {
public:
  explicit Brain(float value) {
    auto single = std::bit_cast<uint32_t>(value);
    bool isNan = (single & 0x7FFFFFFF) > 0x7F800000;
    bits = (isNan ? single | 0x400000 : single + 0x7FFF + (single >> 16 & 1)) >> 16;
  }

  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

private:
  uint16_t bits;
};

} // namespace tenon::runtime

#endif
