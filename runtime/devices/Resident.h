// A module's compiled kernels and weights on one device, which all its contexts there share.
#ifndef TENON_RUNTIME_DEVICES_RESIDENT_H
#define TENON_RUNTIME_DEVICES_RESIDENT_H

#include "runtime/devices/Region.h"

namespace tenon::runtime {

/// The device must be locked for all of this.
class Resident : public HeapObject {
public:
  /// Compiles and uploads, unless another context already has.
  static tenon_status acquire(tenon_device &device, const tenon_module &module,
                              Resident *&resident);
  void release(tenon_device &device);

  Program *program = nullptr;
  Region weights;

private:
  ~Resident() { delete program; }
  tenon_status load(tenon_device &device, const tenon_module &module);

  const tenon_device_program *source = nullptr;
  const void *hostWeights = nullptr;
  int64_t users = 1;
  Resident *next = nullptr;
};

} // namespace tenon::runtime

#endif
