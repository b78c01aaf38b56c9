// Brings a call's inputs to where kernels can bind them, and its outputs back.
#ifndef TENON_RUNTIME_DEVICES_OPERANDS_H
#define TENON_RUNTIME_DEVICES_OPERANDS_H

#include "runtime/core/Context.h"
#include "runtime/devices/Memory.h"
#include "runtime/devices/Region.h"

namespace tenon::runtime {

/// Those of one function. The device must be locked for all of this.
class Operands {
public:
  /// Makes room to copy each one, at the sizes that the context has measured.
  tenon_status reserve(tenon_device &device, const tenon_context &context,
                       const tenon_function &function);

  /// Finds those of the context's call, and queues the copies of its inputs.
  tenon_status bringIn(tenon_device &device, const tenon_context &context,
                       const tenon_function &function);
  /// Queues the copies of the outputs.
  tenon_status takeOut(Driver &driver, const tenon_context &context,
                       const tenon_function &function);

  tenon_status find(const tenon_binding &binding, Slice &slice);

private:
  struct Place {
    Location caller;
    bool isDirect = false; ///< Whether kernels bind the caller's own buffer, and not the copy.
    Region copy;

    /// `address` is the caller's.
    tenon_status copyIn(Driver &driver, const void *address);
    tenon_status copyOut(Driver &driver, void *address);
  };

  bool canBind(int32_t index, const tenon_function &function) const;

  Vector<Place> places;
};

} // namespace tenon::runtime

#endif
