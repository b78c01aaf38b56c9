// Finds the buffer behind an address that tenon_device_allocator() handed out.
#ifndef TENON_RUNTIME_DEVICES_MEMORY_H
#define TENON_RUNTIME_DEVICES_MEMORY_H

#include "runtime/devices/Device.h"

namespace tenon::runtime {

/// Where some of a caller's bytes are.
struct Location {
  Slice slice;                 ///< Has no buffer if they are on the host.
  bool endsAllocation = false; ///< Whether only padding follows them.

  bool isOnDevice() const { return slice.buffer.handle; }
};

bool isDeviceAddress(const void *address);

/// Fails if the bytes are on a device but `device` cannot use them. The message then goes on from
/// their name.
tenon_status locate(const tenon_device &device, const void *address, int64_t size,
                    Location &location);

} // namespace tenon::runtime

#endif
