// Reads a module's metadata without the FlatBuffers library.
#pragma once

#include <cstdint>
#include <cstring>

namespace tenon::runtime {

/// A table, vector or string in the module's metadata, which the compiler wrote and so is trusted.
class FlatObject {
public:
  static FlatObject at(const uint8_t *offset) {
    return FlatObject(offset + load<uint32_t>(offset));
  }

  /// A table lacks the fields that are empty, or newer than its compiler.
  bool has(int number) const {
    return 4 + 2 * number < load<uint16_t>(getOffsets()) && getOffset(number) != 0;
  }
  FlatObject field(int number) const { return at(data + getOffset(number)); }
  int32_t size() const { return load<int32_t>(data); }
  FlatObject operator[](int32_t index) const { return at(data + 4 + 4 * index); }
  const char *text() const { return reinterpret_cast<const char *>(data + 4); }

private:
  explicit FlatObject(const uint8_t *data) : data(data) {}

  const uint8_t *getOffsets() const { return data - load<int32_t>(data); }
  uint16_t getOffset(int number) const { return load<uint16_t>(getOffsets() + 4 + 2 * number); }

  template <typename T>
  static T load(const uint8_t *bytes) {
    T value;
    memcpy(&value, bytes, sizeof(value));
    return value;
  }

  const uint8_t *data;
};

} // namespace tenon::runtime
