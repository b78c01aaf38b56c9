// Turns the times of a call's launches into those of the module's steps, for the profiler.
#ifndef TENON_RUNTIME_DEVICES_STEPTIMES_H
#define TENON_RUNTIME_DEVICES_STEPTIMES_H

#include "runtime/core/Profile.h"
#include "runtime/devices/Driver.h"

namespace tenon::runtime {

class StepTimes {
public:
  void beginCall() { steps.truncate(0); }

  /// Notes a step that ended when the call had made `launchEnd` launches.
  tenon_status add(int32_t index, int64_t flops, int64_t bytes, int64_t launchEnd) {
    return steps.append({index, flops, bytes, launchEnd, {}});
  }

  /// `launches` is empty if the device has no clock.
  void measure(std::span<const Interval> launches) {
    int64_t first = 0, origin = launches.empty() ? 0 : launches[0].start;
    Interval last = {0, 0};
    for (Entry &step : steps) {
      int64_t end = std::min<int64_t>(step.launchEnd, std::ssize(launches));
      last.start = last.end;
      if (first < end)
        last = {launches[first].start - origin, launches[end - 1].end - origin};
      step.interval = last;
      first = end;
    }
  }

  /// The two clocks share no origin, so the first kernel is taken to start with the call.
  void report(Profiler &profiler, int64_t callStart) const {
    for (const Entry &step : steps)
      profiler.report(step.index, callStart + step.interval.start,
                      step.interval.end - step.interval.start, step.flops, step.bytes);
  }

private:
  struct Entry {
    int32_t index;
    int64_t flops, bytes, launchEnd;
    Interval interval;
  };

  Vector<Entry> steps;
};

} // namespace tenon::runtime

#endif
