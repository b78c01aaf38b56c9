// A tensor on the host is copied to and from a buffer that the context keeps. One on the device is
// bound where it is, unless a rule on bindings forbids that.
#include "runtime/devices/Operands.h"

namespace tenon::runtime {

static tenon_status failAt(tenon_status status, const tenon_function &function, int32_t index) {
  return failDevice(status, "{0}: {1}", {TensorName{&function, index}, &lastDeviceError()});
}

tenon_status Operands::Place::copyIn(Driver &driver, const void *address) {
  if (!caller.isOnDevice())
    return copy.upload(address);
  Slice whole;
  tenon_status status = copy.find(0, caller.slice.size, whole);
  return status ? status : driver.copy(whole, caller.slice);
}

tenon_status Operands::Place::copyOut(Driver &driver, void *address) {
  if (!caller.isOnDevice())
    return copy.download(address);
  Slice whole;
  tenon_status status = copy.find(0, caller.slice.size, whole);
  return status ? status : driver.copy(caller.slice, whole);
}

tenon_status Operands::reserve(tenon_device &device, const tenon_context &context,
                               const tenon_function &function) {
  if (tenon_status status = places.resize(operandCount(function)))
    return status;
  for (int32_t index = 0; index < operandCount(function); ++index)
    if (tenon_status status = places[index].copy.resize(device, context.operands[index].size))
      return failAt(status, function, index);
  return TENON_OK;
}

bool Operands::canBind(int32_t index, const tenon_function &function) const {
  const auto &[slice, endsAllocation] = places[index].caller;
  if (!slice.buffer.handle || slice.offset % TENON_DEVICE_ALIGNMENT)
    return false;
  if (index >= function.input_count)
    return endsAllocation || slice.size % TENON_DEVICE_PADDING == 0;
  // One buffer cannot be both read-only and writable, which also covers a call in place.
  return std::none_of(places.begin() + function.input_count, places.end(),
                      [&](const Place &output) {
                        return output.caller.slice.buffer.handle == slice.buffer.handle;
                      });
}

tenon_status Operands::bringIn(tenon_device &device, const tenon_context &context,
                               const tenon_function &function) {
  int32_t count = operandCount(function);
  if (tenon_status status = places.resize(count))
    return status;
  for (int32_t index = 0; index < count; ++index)
    if (tenon_status status = locate(device, context.buffers[index], context.operands[index].size,
                                     places[index].caller))
      return failDevice(status, "{0} {1}", {TensorName{&function, index}, &lastDeviceError()});

  for (int32_t index = 0; index < count; ++index) {
    Place &place = places[index];
    place.isDirect = canBind(index, function);
    if (place.isDirect)
      continue;
    if (tenon_status status = place.copy.resize(device, context.operands[index].size))
      return failAt(status, function, index);
    if (index < function.input_count)
      if (tenon_status status = place.copyIn(*device.driver, context.buffers[index]))
        return failAt(status, function, index);
  }
  return TENON_OK;
}

tenon_status Operands::takeOut(Driver &driver, const tenon_context &context,
                               const tenon_function &function) {
  for (int32_t index = function.input_count; index < operandCount(function); ++index)
    if (Place &place = places[index]; !place.isDirect)
      if (tenon_status status = place.copyOut(driver, context.buffers[index]))
        return failAt(status, function, index);
  return TENON_OK;
}

tenon_status Operands::find(const tenon_binding &binding, Slice &slice) {
  Place &place = places[binding.region];
  if (!place.isDirect)
    return place.copy.find(binding.offset, binding.size, slice);
  slice = {place.caller.slice.buffer, place.caller.slice.offset + binding.offset, binding.size};
  return TENON_OK;
}

} // namespace tenon::runtime
