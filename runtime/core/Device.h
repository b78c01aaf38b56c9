// All that the core knows of the device libraries, which a program for the CPU does not link.
#ifndef TENON_RUNTIME_CORE_DEVICE_H
#define TENON_RUNTIME_CORE_DEVICE_H

#include "tenon/device_abi.h"

/// The start of what tenon_opencl_backend() and tenon_webgpu_backend() point to.
struct tenon_device_backend {
  /// Gives `context` its DeviceSession. `device` is null for the default.
  tenon_status (*attach)(const tenon_device_backend *backend, tenon_device *device,
                         tenon_context *context);
};

namespace tenon::runtime {

/// A context's side of a device. Each `function` has just been measured, and failures are
/// described in the context.
class DeviceSession {
public:
  virtual void destroy() = 0;
  virtual tenon_status reserve(const tenon_function &function) = 0;
  /// Takes over the operands marked as staged that lie on the device, where the host cannot copy.
  virtual tenon_status claimOperands(const tenon_function &function) = 0;
  virtual tenon_status run(const tenon_function &function, tenon_invocation invocation) = 0;
  /// Copies a state that only the device holds to the host.
  virtual tenon_status fetchState(int32_t index) = 0;
  virtual tenon_device *getDevice() = 0;

protected:
  ~DeviceSession() = default;
};

} // namespace tenon::runtime

#endif
