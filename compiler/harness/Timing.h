// Times repeated calls of a model.
#pragma once

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

namespace tenon {

/// Microseconds a call.
struct Timing {
  double median, minimum, mean, ninetieth;
  int64_t samples, callsPerSample;
};

using Repeat = llvm::function_ref<llvm::Error(int64_t calls)>;

/// Warms up and times `repeat`. With `samples` 0, takes as many as fit in about a second.
llvm::Expected<Timing> timeCalls(Repeat repeat, int64_t samples);

} // namespace tenon
