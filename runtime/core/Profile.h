// What a context keeps for profiling. Only a program that profiles links the code behind it.
#ifndef TENON_RUNTIME_CORE_PROFILE_H
#define TENON_RUNTIME_CORE_PROFILE_H

#include "tenon/abi.h"
#include "tenon/profile.h"

namespace tenon::runtime {

struct Profiler {
  tenon_recorder recorder; ///< Its function is null while profiling is off.
  const tenon_module *module;
  tenon_step_callback callback;
  void *self;
  int64_t stepStart;

  /// Starts the clock of a call's first step, and gives tenon_invocation.recorder.
  tenon_recorder *begin() {
    if (!recorder.record)
      return nullptr;
    recorder.record(&recorder, -1, 0, 0);
    return &recorder;
  }

  /// Names a step, and hands it to the callback.
  void report(int32_t index, int64_t start, int64_t duration, int64_t flops, int64_t bytes) const;
};

} // namespace tenon::runtime

#endif
