// What a runtime for a microcontroller leaves out.
#ifndef TENON_RUNTIME_CORE_FIRMWARE_H
#define TENON_RUNTIME_CORE_FIRMWARE_H

#include "runtime/core/Platform.h"

namespace tenon::runtime {

/// As the compiler's isFirmware() says of a triple.
#if defined(TENON_PLATFORM_NONE) && !defined(__wasm__)
constexpr bool isFirmware = sizeof(void *) == 4;
#else
constexpr bool isFirmware = false;
#endif

/// Without messages, the name of its status is all that is said of a failure.
#if defined(TENON_DIAGNOSTICS) && TENON_DIAGNOSTICS
constexpr bool hasMessages = true;
#else
constexpr bool hasMessages = !isFirmware;
#endif

} // namespace tenon::runtime

#endif
