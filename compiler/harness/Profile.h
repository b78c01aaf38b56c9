// Times each step of repeated calls, through the runtime's profiling API.
#pragma once

#include "compiler/harness/Timing.h"

#include "tenon/profile.h"

#include <vector>

namespace tenon {

/// What one step does in one call, over all of its launches.
struct StepProfile {
  int32_t index; ///< as tenon_step.index
  int64_t launches, flops, bytes;
  double microseconds; ///< the median of the calls

  double getGigaflops() const { return microseconds > 0 ? double(flops) / microseconds / 1e3 : 0; }
  double getGigabytes() const { return microseconds > 0 ? double(bytes) / microseconds / 1e3 : 0; }
};

struct Profile {
  /// Those that ran, in the module's order.
  std::vector<StepProfile> steps;
  /// Every launch of the call that was disturbed least.
  std::vector<tenon_step> fastestCall;
};

/// Profiles `calls` calls, which `repeat` makes with `context`.
llvm::Expected<Profile> profileCalls(tenon_context *context, Repeat repeat, int64_t calls);

} // namespace tenon
