// The thread's last error, and small helpers for text.
#include "runtime/devices/Support.h"

#include "tenon/device.h"

// Tables of virtual functions name this, and a C program has no library that defines it.
extern "C" [[gnu::weak]] void __cxa_pure_virtual() { __builtin_trap(); } // NOLINT

const char *tenon_device_error() { return tenon::runtime::lastDeviceError().text(); }

namespace tenon::runtime {

Message &lastDeviceError() {
  static thread_local constinit Message error;
  return error;
}

tenon_status failDevice(tenon_status status, const char *pattern, Message::Arguments arguments) {
  Message error;
  error.format(pattern, arguments);
  lastDeviceError() = error;
  return status;
}

tenon_status failHostMemory() {
  return failDevice(TENON_OUT_OF_MEMORY, "the host is out of memory");
}

tenon_status failAtNode(tenon_status status, const char *node) {
  return status && *node ? failDevice(status, "{0}: {1}", {node, &lastDeviceError()}) : status;
}

Message quote(const char *text, size_t size) {
  char line[400];
  size_t length = 0;
  for (size_t index = 0; index < size && text[index] && length + 1 < sizeof(line); ++index) {
    bool isSpace = static_cast<unsigned char>(text[index]) <= ' ';
    if (!isSpace || (length && line[length - 1] != ' '))
      line[length++] = isSpace ? ' ' : text[index];
  }
  line[length && line[length - 1] == ' ' ? length - 1 : length] = '\0';
  Message message;
  message.format(line, {});
  return message;
}

tenon_status join(Vector<char> &text, std::initializer_list<const char *> pieces) {
  text.truncate(0);
  for (const char *piece : pieces)
    if (tenon_status status = extend(text, piece))
      return status;
  return TENON_OK;
}

tenon_status extend(Vector<char> &text, const char *piece) {
  text.truncate(std::max<int64_t>(text.size() - 1, 0));
  return text.append(piece, static_cast<int64_t>(strlen(piece)) + 1);
}

} // namespace tenon::runtime
