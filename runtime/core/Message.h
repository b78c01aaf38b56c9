// Error text, built in a fixed buffer without printf, which would outweigh the runtime in a small
// static program.
#ifndef TENON_RUNTIME_CORE_MESSAGE_H
#define TENON_RUNTIME_CORE_MESSAGE_H

#include "tenon/abi.h"

#include <algorithm>
#include <initializer_list>

namespace tenon::runtime {

/// Prints as `input 1 "mask"`. Outputs are numbered after the inputs in `index`.
struct TensorName {
  const tenon_function *function;
  int32_t index;
};

/// Prints as `[1, 3, 224]`.
struct Extents {
  const int64_t *values;
  int32_t count;

  bool operator==(Extents other) const {
    return std::equal(values, values + count, other.values, other.values + other.count);
  }
};

class Message {
public:
  /// A value for a placeholder. The constructors are implicit so that a list of them reads well.
  class Argument {
  public:
    Argument(int64_t number) : kind(Kind::Number), number(number) {}
    Argument(const char *text) : kind(Kind::Text), text(text) {}
    Argument(TensorName tensor) : kind(Kind::Tensor), tensor(tensor) {}
    Argument(Extents extents) : kind(Kind::Extents), extents(extents) {}
    /// Another message, which unlike a name is not shortened.
    Argument(const Message *cause) : kind(Kind::Cause), text(cause->text()) {}

  private:
    friend class Message;
    enum class Kind : uint8_t { Number, Text, Tensor, Extents, Cause } kind;
    union {
      int64_t number;
      const char *text;
      TensorName tensor;
      Extents extents;
    };
  };
  using Arguments = std::initializer_list<Argument>;

  /// Replaces the text with `pattern`, in which "{0}" to "{9}" stand for the arguments.
  void format(const char *pattern, Arguments arguments);

  void clear() {
    length = 0;
    buffer[0] = '\0';
  }
  const char *text() const { return buffer; }

private:
  void appendCharacter(char character);
  void appendText(const char *text);
  void appendNumber(int64_t number);
  void appendArgument(const Argument &argument);

  size_t length = 0;
  char buffer[512] = "";
};

} // namespace tenon::runtime

#endif
