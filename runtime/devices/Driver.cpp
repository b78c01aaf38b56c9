// What all drivers do alike.
#include "runtime/devices/Driver.h"

namespace tenon::runtime {

tenon_status Driver::allocate(Buffer &buffer, int64_t size) {
  release(buffer);
  size = roundUp(std::max<int64_t>(size, 1), TENON_DEVICE_PADDING);
  void *handle = nullptr;
  tenon_status status = createBuffer(size, handle);
  if (status == TENON_OUT_OF_MEMORY)
    return failDevice(status, "cannot allocate {0} bytes on the device: {1}",
                      {size, &lastDeviceError()});
  if (!status)
    buffer = {handle, ++buffersMade, size};
  return status;
}

void Driver::release(Buffer &buffer) {
  if (buffer.handle)
    destroyBuffer(buffer.handle);
  buffer = {};
}

tenon_status Driver::conclude(tenon_status queued) {
  tenon_status status = queued ? queued : finish();
  if (status)
    abandon();
  return status;
}

tenon_status Driver::lose(const Message &cause) {
  if (!std::exchange(isLost, true))
    causeOfLoss = cause;
  return checkAlive();
}

tenon_status Driver::checkAlive() const {
  if (!isLost)
    return TENON_OK;
  return failDevice(TENON_DEVICE_LOST,
                    "the device was lost ({0}); destroy its contexts and open it again",
                    {&causeOfLoss});
}

} // namespace tenon::runtime
