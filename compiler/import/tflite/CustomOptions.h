// The options of a custom operator: bytes, which each operator reads in its own way.
#pragma once

#include "compiler/import/tflite/Invocation.h"

namespace tenon::tflite {

/// A copy that is aligned and safe to read at the size of `options`. It is empty unless those are a
/// FlexBuffers map.
std::vector<uint8_t> copyIfMap(ArrayRef<uint8_t> options);

/// Options that are a FlexBuffers map of numbers. A fault is the graph builder's, and the value is
/// then a harmless one. An option without a fallback is required.
class NamedOptions {
public:
  NamedOptions(GraphBuilder &graph, const Invocation &node);

  /// A number from `least` to 2^31 - 1, without its fraction.
  int64_t getCount(const char *name, int64_t least, std::optional<double> fallback = std::nullopt);
  /// A finite number.
  float getFloat(const char *name, std::optional<double> fallback = std::nullopt);
  bool getFlag(const char *name) { return getFloat(name, 0) != 0; }

private:
  double getNumber(const char *name, std::optional<double> fallback);

  GraphBuilder &graph;
  std::vector<uint8_t> bytes;
  size_t size = 0;
};

/// The first `count` fields of options that are a C structure of 32-bit integers. It always gives
/// that many.
SmallVector<int64_t> readFields(GraphBuilder &graph, const Invocation &node, size_t count);

} // namespace tenon::tflite
