// CRC-32 by tables, a word at a time.
#include "runtime/core/Crc32.h"

#include <cstring>

namespace tenon::runtime {

// Table k gives the effect of a byte that is followed by k more.
Crc32::Crc32() {
  constexpr uint32_t polynomial = 0xEDB88320;
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t remainder = byte;
    for (auto &table : tables) {
      for (int bit = 0; bit < 8; ++bit)
        remainder = remainder >> 1 ^ (remainder & 1 ? polynomial : 0);
      table[byte] = remainder;
    }
  }
}

uint32_t Crc32::operator()(const char *data, uint64_t size) const {
  uint32_t remainder = UINT32_MAX;
  for (; stride > 1 && size >= stride; size -= stride, data += stride) {
    uint64_t word = 0;
    memcpy(&word, data, stride);
    word ^= remainder;
    remainder = 0;
#pragma GCC unroll 8
    for (int byte = 0; byte < stride; ++byte)
      remainder ^= tables[stride - 1 - byte][word >> 8 * byte & 0xFF];
  }
  for (; size; --size)
    remainder = remainder >> 8 ^ tables[0][(remainder ^ *data++) & 0xFF];
  return ~remainder;
}

} // namespace tenon::runtime
