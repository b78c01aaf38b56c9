// What a context or a tape remembers of its last failure.
#ifndef TENON_RUNTIME_CORE_FAILURE_H
#define TENON_RUNTIME_CORE_FAILURE_H

#include "runtime/core/Firmware.h"
#include "runtime/core/Message.h"

#include <type_traits>

namespace tenon::runtime {

class DescribedFailure : public Message {
public:
  /// Returns `status`.
  tenon_status set(tenon_status status, const char *pattern, Arguments arguments) {
    format(pattern, arguments);
    return status;
  }
  Argument asCause() const { return this; }
};

/// Once `set` is inlined, nothing refers to the pattern, or computes the arguments.
class BareFailure {
public:
  [[gnu::always_inline]] tenon_status set(tenon_status status, const char *, Message::Arguments) {
    return last = status;
  }
  static Message::Argument asCause() { return ""; }
  void clear() { last = TENON_OK; }
  const char *text() const { return last ? tenon_status_message(last) : ""; }

private:
  tenon_status last = TENON_OK;
};

using Failure = std::conditional_t<hasMessages, DescribedFailure, BareFailure>;

} // namespace tenon::runtime

#endif
