// Turns what compiled code says after each step into a timed, named tenon_step.
#include "runtime/core/Context.h"
#include "runtime/core/Platform.h"

#include <cstring>

using namespace tenon::runtime;

namespace {

/// A table, vector or string in the module's metadata, which the compiler wrote and so is trusted.
class FlatObject {
public:
  static FlatObject at(const uint8_t *offset) {
    return FlatObject(offset + load<uint32_t>(offset));
  }

  FlatObject field(int number) const {
    const uint8_t *offsets = data - load<int32_t>(data);
    return at(data + load<uint16_t>(offsets + 4 + 2 * number));
  }
  int32_t size() const { return load<int32_t>(data); }
  FlatObject operator[](int32_t index) const { return at(data + 4 + 4 * index); }
  const char *text() const { return reinterpret_cast<const char *>(data + 4); }

private:
  explicit FlatObject(const uint8_t *data) : data(data) {}

  template <typename T>
  static T load(const uint8_t *bytes) {
    T value;
    memcpy(&value, bytes, sizeof(value));
    return value;
  }

  const uint8_t *data;
};

/// The numbers of some fields of schemas/module.fbs.
constexpr int moduleSteps = 8, moduleFunctions = 10, functionSteps = 3, stepName = 4;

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
  context->profiler = {{callback ? record : nullptr}, context->module, callback, self, 0};
  return TENON_OK;
}
