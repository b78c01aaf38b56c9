// Keeps a context's states on the device. The host's copies change hands only when the caller
// sets, resets or looks at one.
#ifndef TENON_RUNTIME_DEVICES_STATES_H
#define TENON_RUNTIME_DEVICES_STATES_H

#include "runtime/core/Context.h"
#include "runtime/devices/Region.h"

namespace tenon::runtime {

/// The device must be locked for all of this.
class States {
public:
  explicit States(const tenon_context &context) : context(context) {}

  /// Makes room for the states that the host has changed, and with `isForCall` queues their copies.
  tenon_status bringIn(tenon_device &device, bool isForCall);
  /// Queues a copy of a state to the host.
  tenon_status takeOut(int32_t index);

  /// `position` counts each state's value, and then each one's next.
  Region &find(int64_t position);
  /// Queues a copy of a state's value, and makes `slice` refer to that instead.
  tenon_status setAside(tenon_device &device, int64_t index, Slice &slice);

private:
  struct Pair {
    Region halves[2], aside;
  };

  const tenon_context &context;
  Vector<Pair> pairs;
};

} // namespace tenon::runtime

#endif
