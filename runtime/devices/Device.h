// The state behind a tenon_device.
#ifndef TENON_RUNTIME_DEVICES_DEVICE_H
#define TENON_RUNTIME_DEVICES_DEVICE_H

#include "runtime/devices/Driver.h"
#include "runtime/devices/System.h"

namespace tenon::runtime {
class Resident;
} // namespace tenon::runtime

struct tenon_device : tenon::runtime::HeapObject {
  ~tenon_device() { delete driver; }

  /// For one more user, who calls tenon_device_close().
  void retain();

  const tenon::runtime::Backend *backend = nullptr;
  tenon_device_info info = {};
  bool hasDoubles = false;
  tenon::runtime::Vector<char> cache; ///< The folder of compiled programs; empty for none.
  int64_t cacheSize = 0;

  tenon::runtime::Mutex mutex; ///< Guards the next two.
  tenon::runtime::Driver *driver = nullptr;
  tenon::runtime::Resident *residents = nullptr;

  // The lock on the list of default devices guards these.
  int64_t users = 1;
  tenon_device *nextDefault = nullptr;
};

namespace tenon::runtime {

/// The device that contexts share unless they are given one, for the caller to close.
tenon_status openDefaultDevice(const tenon_device_backend *backend, tenon_device *&device);

} // namespace tenon::runtime

#endif
