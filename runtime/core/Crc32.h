// The checksum of stored data.
#ifndef TENON_RUNTIME_CORE_CRC32_H
#define TENON_RUNTIME_CORE_CRC32_H

#include <cstdint>

namespace tenon::runtime {

/// Computes zlib's CRC-32. Its tables are made when needed, as they would be an eighth of the
/// runtime's size.
class Crc32 {
public:
  Crc32();
  uint32_t operator()(const char *data, uint64_t size) const;

private:
  /// The bytes taken at a time. Each costs a kilobyte, which a microcontroller's stack lacks.
  static constexpr int stride = sizeof(void *) == 8 ? 8 : 1;
  uint32_t tables[stride][256];
};

} // namespace tenon::runtime

#endif
