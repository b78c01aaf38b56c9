// Collects the steps of each call, and takes each step's median over the calls.
#include "compiler/harness/Profile.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/ScopeExit.h"

#include <map>

namespace tenon {

llvm::Expected<Profile> profileCalls(tenon_context *context, Repeat repeat, int64_t calls) {
  std::vector<tenon_step> launches;
  tenon_context_profile(
      context,
      [](void *self, const tenon_step *step) {
        static_cast<std::vector<tenon_step> *>(self)->push_back(*step);
      },
      &launches);
  llvm::scope_exit stop([&] { tenon_context_profile(context, nullptr, nullptr); });

  Profile profile;
  std::map<int32_t, std::vector<int64_t>> durations;
  int64_t fastest = INT64_MAX;
  for (int64_t call = 0; call < calls; ++call) {
    launches.clear();
    if (llvm::Error error = repeat(1))
      return error;
    int64_t total = 0;
    for (const tenon_step &launch : launches) {
      std::vector<int64_t> &ofStep = durations[launch.index];
      ofStep.resize(calls);
      ofStep[call] += launch.duration_ns;
      total += launch.duration_ns;
    }
    if (total < fastest) {
      fastest = total;
      profile.fastestCall = launches;
    }
  }

  std::map<int32_t, StepProfile> steps;
  for (const tenon_step &launch : profile.fastestCall) {
    StepProfile &step = steps[launch.index];
    ++step.launches;
    step.flops += launch.flops;
    step.bytes += launch.bytes;
  }
  for (auto &[index, step] : steps) {
    std::vector<int64_t> &ofStep = durations[index];
    llvm::sort(ofStep);
    step.index = index;
    step.microseconds = double(ofStep[calls / 2]) / 1e3;
    profile.steps.push_back(step);
  }
  return profile;
}

} // namespace tenon
