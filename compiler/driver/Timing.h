// Times repeated calls of a model.
#pragma once

#include "compiler/driver/Runner.h"

namespace tenon {

/// Microseconds a call.
struct Timing {
  double median, minimum, mean, ninetieth;
  int64_t samples, callsPerSample;
};

/// Warms up and times `Runner::repeat`. With `samples` 0, takes as many as fit in about a second.
llvm::Expected<Timing> timeCalls(Runner &runner, int64_t samples);

} // namespace tenon
