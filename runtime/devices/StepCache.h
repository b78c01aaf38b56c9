// Keeps kernels with their arguments set, so that a call like an earlier one only launches them.
#ifndef TENON_RUNTIME_DEVICES_STEPCACHE_H
#define TENON_RUNTIME_DEVICES_STEPCACHE_H

#include "runtime/devices/Driver.h"

namespace tenon::runtime {

class StepCache {
public:
  ~StepCache() { clear(); }

  /// Prepares the step if it is new. To make room, this may finish what the driver has queued.
  tenon_status get(Driver &driver, Program &program, const StepArguments &arguments, Step *&step);

private:
  struct Entry {
    Step *step = nullptr;
    int64_t keyStart = 0, keySize = 0;
  };

  /// Shapes that never repeat would otherwise grow it without end.
  static constexpr int64_t capacity = 4096, slotCount = 2 * capacity;

  void clear();
  tenon_status makeKey(const StepArguments &arguments);
  /// The entry that has `key`, or the empty one where it belongs.
  Entry &findSlot();

  Vector<Entry> slots;
  Vector<int64_t> keys; ///< Of all entries, one after another.
  Vector<int64_t> key;
  int64_t count = 0;
};

} // namespace tenon::runtime

#endif
