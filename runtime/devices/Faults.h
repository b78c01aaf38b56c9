// Learns from a call's kernels whether an index was out of range, and in which of them.
#ifndef TENON_RUNTIME_DEVICES_FAULTS_H
#define TENON_RUNTIME_DEVICES_FAULTS_H

#include "runtime/devices/Driver.h"

namespace tenon::runtime {

/// The device must be locked for all of this, destruction included.
class Faults {
public:
  explicit Faults(Driver &driver) : driver(driver) {}
  ~Faults() { driver.release(buffer); }

  tenon_status open();
  void beginCall() { nodes.truncate(0); }

  /// The binding and the tag for the next kernel that can fault.
  tenon_status bind(const char *node, Slice &slice, int64_t &tag);
  /// Whether such a kernel has been bound since the last finish().
  bool arePossible() const { return !nodes.empty(); }
  /// Waits for the device, and fails with the first fault that its kernels have met.
  tenon_status finish();

private:
  /// As device_abi.h describes it.
  struct Record {
    int32_t tag;
    uint32_t indexLow;
    int32_t indexHigh;
    int32_t extent;
  };

  Driver &driver;
  Buffer buffer;
  bool isClear = false; ///< Whether the buffer is known to hold zeros.
  Record record = {};   ///< The host's copy. A read into it may outlast a finish() that fails.
  Vector<const char *> nodes;
};

} // namespace tenon::runtime

#endif
