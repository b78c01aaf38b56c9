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
    Argument(int64_t number) : number(number), kind(Kind::Number) {}
    Argument(const char *text) : text(text), kind(Kind::Text) {}
    Argument(TensorName tensor)
        : function(tensor.function), index(tensor.index), kind(Kind::Tensor) {}
    Argument(Extents extents) : values(extents.values), count(extents.count), kind(Kind::Extents) {}
    /// Another message, which unlike a name is not shortened.
    Argument(const Message *cause) : text(cause->text()), kind(Kind::Cause) {}

  private:
    friend class Message;
    // Two words, since every place that can fail has the code to fill them.
    union {
      int64_t number;
      const char *text;
      const tenon_function *function;
      const int64_t *values;
    };
    union {
      int32_t index, count;
    };
    enum class Kind : uint8_t { Number, Text, Tensor, Extents, Cause } kind;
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
