// Converts between digits and each element type.
#include "compiler/import/graph/JsonNumbers.h"

#include "llvm/ADT/StringExtras.h"

#include <charconv>
#include <cmath>
#include <cstring>

namespace tenon::graph {
namespace {

using llvm::StringRef;

/// JSON has no word for these, so they are strings, or bare as Python writes them.
std::optional<double> parseSpecial(StringRef text) {
  text = text.trim('"');
  double sign = text.consume_front("-") ? -1 : 1;
  if (text.equals_insensitive("nan"))
    return std::numeric_limits<double>::quiet_NaN();
  if (text.equals_insensitive("inf") || text.equals_insensitive("infinity"))
    return sign * HUGE_VAL;
  return std::nullopt;
}

bool readFloat(StringRef text, HostTensor &tensor, int64_t position) {
  if (std::optional<double> special = parseSpecial(text)) {
    tensor.set(position, *special);
    return true;
  }
  // Going through a double would round an f32 twice.
  double wide = 0;
  float narrow = 0;
  bool isNarrow = tensor.getElementType() == ElementType::F32;
  if (!(isNarrow ? llvm::to_float(text, narrow) : llvm::to_float(text, wide)))
    return false;
  tensor.set(position, isNarrow ? narrow : wide);
  return std::isfinite(tensor.getDouble(position));
}

bool readInteger(StringRef text, HostTensor &tensor, int64_t position) {
  if (auto [whole, fraction] = text.split('.'); fraction.ltrim('0').empty())
    text = whole;
  ElementType type = tensor.getElementType();
  unsigned size = getByteSize(type), bits = type == ElementType::Bool ? 1 : 8 * size;
  int64_t value = 0;
  uint64_t magnitude = 0;
  if (isSigned(type) ? text.getAsInteger(10, value) || !llvm::isIntN(bits, value)
                     : text.getAsInteger(10, magnitude) || !llvm::isUIntN(bits, magnitude))
    return false;
  uint64_t pattern = isSigned(type) ? uint64_t(value) : magnitude;
  std::memcpy(tensor.getMutableData() + position * size, &pattern, size);
  return true;
}

template <typename T>
std::string formatShortest(T value) {
  char digits[32];
  return {digits, std::to_chars(digits, std::end(digits), value).ptr};
}

} // namespace

bool readScalar(Json value, HostTensor &tensor, int64_t position) {
  StringRef text = value.getText();
  if (isFloat(tensor.getElementType()))
    return readFloat(text, tensor, position);
  if (tensor.getElementType() == ElementType::Bool)
    text = text == "true" ? "1" : text == "false" ? "0" : text;
  return readInteger(text, tensor, position);
}

std::string formatScalar(const HostTensor &tensor, int64_t position) {
  ElementType type = tensor.getElementType();
  if (type == ElementType::Bool)
    return tensor.getInteger(position) ? "true" : "false";
  if (isInteger(type))
    return isSigned(type) ? std::to_string(tensor.getInteger(position))
                          : std::to_string(uint64_t(tensor.getInteger(position)));
  double value = tensor.getDouble(position);
  if (!std::isfinite(value))
    return std::isnan(value) ? "\"NaN\"" : value < 0 ? "\"-Infinity\"" : "\"Infinity\"";
  // Other JSON readers would take "-0" for an integer, and lose its sign.
  if (value == 0 && std::signbit(value))
    return "-0.0";
  return type == ElementType::F64 ? formatShortest(value) : formatShortest(float(value));
}

} // namespace tenon::graph
