// Fills in the placeholders of an error message.
#include "runtime/core/Message.h"

namespace tenon::runtime {

void Message::appendCharacter(char character) {
  if (length + 1 == sizeof(buffer))
    return;
  buffer[length++] = character;
  buffer[length] = '\0';
}

// Names come from the model and may be of any length. Shortening them leaves room for the cause.
void Message::appendText(const char *text) {
  constexpr size_t limit = 120;
  for (size_t index = 0; text[index]; ++index) {
    bool continuesCodePoint = (text[index] & 0xC0) == 0x80;
    if (index >= limit && !continuesCodePoint) {
      appendText("...");
      return;
    }
    appendCharacter(text[index]);
  }
}

void Message::appendNumber(int64_t number) {
  if (number < 0)
    appendCharacter('-');
  uint64_t magnitude = number < 0 ? -static_cast<uint64_t>(number) : number;
  uint64_t place = 1;
  while (magnitude / place >= 10)
    place *= 10;
  for (; place; place /= 10)
    appendCharacter(static_cast<char>('0' + magnitude / place % 10));
}

void Message::appendArgument(const Argument &argument) {
  switch (argument.kind) {
  case Argument::Kind::Number:
    appendNumber(argument.number);
    break;
  case Argument::Kind::Text:
    appendText(argument.text);
    break;
  case Argument::Kind::Cause:
    for (const char *next = argument.text; *next; ++next)
      appendCharacter(*next);
    break;
  case Argument::Kind::Tensor: {
    const tenon_function *function = argument.function;
    int32_t index = argument.index;
    bool isInput = index < function->input_count;
    appendText(isInput ? "input " : "output ");
    appendNumber(isInput ? index : index - function->input_count);
    appendText(" \"");
    appendText(function->tensors[index].name);
    appendCharacter('"');
    break;
  }
  case Argument::Kind::Extents:
    appendCharacter('[');
    for (int32_t axis = 0; axis < argument.count; ++axis) {
      if (axis)
        appendText(", ");
      appendNumber(argument.values[axis]);
    }
    appendCharacter(']');
    break;
  }
}

void Message::format(const char *pattern, Arguments arguments) {
  clear();
  for (const char *next = pattern; *next; ++next) {
    if (next[0] == '{' && static_cast<size_t>(next[1] - '0') < arguments.size() && next[2] == '}') {
      appendArgument(arguments.begin()[next[1] - '0']);
      next += 2;
    } else {
      appendCharacter(*next);
    }
  }
}

} // namespace tenon::runtime
