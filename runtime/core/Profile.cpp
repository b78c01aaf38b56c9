// Turns what compiled code says after each step into a timed, named tenon_step.
#include "runtime/core/Context.h"
#include "runtime/core/FlatObject.h"
#include "runtime/core/Platform.h"

using namespace tenon::runtime;

namespace {

/// The numbers of some fields of schemas/module.fbs.
constexpr int moduleSteps = 8, moduleFunctions = 10, functionSteps = 3, stepName = 4;

bool describesSteps(const tenon_module &module) {
  return module.metadata && FlatObject::at(module.metadata).has(moduleSteps);
}

const char *findStepName(const tenon_module &module, int32_t index) {
  if (!module.metadata)
    return "";
  FlatObject root = FlatObject::at(module.metadata), steps = root.field(moduleSteps);
  for (int32_t function = 0; index >= steps.size(); ++function) {
    index -= steps.size();
    steps = root.field(moduleFunctions)[function].field(functionSteps);
  }
  return steps[index].field(stepName).text();
}

void record(tenon_recorder *recorder, int32_t index, int64_t flops, int64_t bytes) {
  auto &profiler = *reinterpret_cast<Profiler *>(recorder);
  if (int64_t start = profiler.stepStart; index >= 0)
    profiler.report(index, start, monotonicNanoseconds() - start, flops, bytes);
  profiler.stepStart = monotonicNanoseconds();
}

} // namespace

void Profiler::report(int32_t index, int64_t start, int64_t duration, int64_t flops,
                      int64_t bytes) const {
  tenon_step step = {findStepName(*module, index), index, start, duration, flops, bytes};
  callback(self, &step);
}

tenon_status tenon_context_profile(tenon_context *context, tenon_step_callback callback,
                                   void *self) {
  if (!enter(context))
    return TENON_INVALID_ARGUMENT;
  if (isFirmware && callback && !describesSteps(*context->module))
    return context->fail(TENON_INVALID_ARGUMENT,
                         "module \"{0}\" cannot be profiled; compile it with --diagnostics",
                         {context->module->name});
  context->profiler = {{callback ? record : nullptr}, context->module, callback, self, 0};
  return TENON_OK;
}
