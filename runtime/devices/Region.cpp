// Splits a region over buffers.
#include "runtime/devices/Region.h"

namespace tenon::runtime {

Region::~Region() {
  for (Chunk &chunk : chunks) {
    driver->release(chunk.buffer);
    driver->release(chunk.bridge);
  }
}

tenon_status Region::resize(tenon_device &device, int64_t size) {
  driver = device.driver;
  chunkSize = device.info.limits.buffer_size;
  length = size;
  source = nullptr;
  // Chunk by chunk, so that an absurd size fails for want of the device's memory, not the host's.
  for (int64_t index = 0; index * chunkSize < size; ++index) {
    if (index == chunks.size())
      if (tenon_status status = chunks.resize(index + 1))
        return status;
    Chunk &chunk = chunks[index];
    chunk.bridgeSize = 0;
    int64_t needed = getSlice(index).size;
    if (needed <= chunk.buffer.size)
      continue;
    // With room to spare, a sequence that keeps getting longer seldom allocates.
    int64_t roomy = std::clamp(chunk.buffer.size + chunk.buffer.size / 4, needed, chunkSize);
    if (tenon_status status = driver->allocate(chunk.buffer, roomy)) {
      // Holding what the device had left would starve the smaller calls that may follow.
      for (Chunk &taken : chunks)
        driver->release(taken.buffer);
      return status;
    }
  }
  return TENON_OK;
}

bool Region::hasRoomFor(int64_t size) const {
  for (const Chunk &chunk : chunks) {
    if (size <= chunk.buffer.size)
      return true;
    if (chunk.buffer.size < chunkSize)
      return false;
    size -= chunkSize;
  }
  return size <= 0;
}

Slice Region::getSlice(int64_t chunk) const {
  return {chunks[chunk].buffer, 0, std::min(chunkSize, length - chunk * chunkSize)};
}

tenon_status Region::upload(const void *from) {
  source = static_cast<const char *>(from);
  for (int64_t index = 0; index * chunkSize < length; ++index)
    if (tenon_status status = driver->write(getSlice(index), source + index * chunkSize))
      return status;
  return TENON_OK;
}

tenon_status Region::download(void *to) const {
  auto *bytes = static_cast<char *>(to);
  for (int64_t index = 0; index * chunkSize < length; ++index)
    if (tenon_status status = driver->read(bytes + index * chunkSize, getSlice(index)))
      return status;
  // Reads land in order, so these replace the stale bytes around each cut.
  for (int64_t index = 0; index * chunkSize < length; ++index)
    if (const Chunk &chunk = chunks[index]; chunk.bridgeSize)
      if (tenon_status status =
              driver->read(bytes + chunk.bridgeOffset, {chunk.bridge, 0, chunk.bridgeSize}))
        return status;
  return TENON_OK;
}

tenon_status Region::find(int64_t offset, int64_t size, Slice &slice) {
  if (offset < 0 || offset % TENON_DEVICE_ALIGNMENT || size > length - offset)
    return failDevice(TENON_ABI_MISMATCH,
                      "the module binds {0} bytes at offset {1} of {2}; compile it again",
                      {size, offset, length});
  int64_t index = offset < chunkSize ? 0 : offset / chunkSize;
  Chunk &chunk = chunks[index];
  slice = {chunk.buffer, offset - index * chunkSize, size};
  if (slice.offset + size <= chunkSize)
    return TENON_OK;
  tenon_status status = findBridge(chunk, offset, size);
  slice = {chunk.bridge, 0, size};
  return status;
}

tenon_status Region::findBridge(Chunk &chunk, int64_t offset, int64_t size) {
  if (chunk.bridgeOffset == offset && chunk.bridgeSize == size)
    return TENON_OK;
  chunk.bridgeSize = 0;
  if (size > chunk.bridge.size) {
    if (chunk.bridge.handle)
      if (tenon_status status = driver->finish())
        return status;
    if (tenon_status status = driver->allocate(chunk.bridge, size))
      return status;
  }
  // Waiting makes sure of the content, which the weights keep even if this call is abandoned.
  if (source) {
    if (tenon_status status = driver->write({chunk.bridge, 0, size}, source + offset))
      return status;
    if (tenon_status status = driver->finish())
      return status;
  }
  chunk.bridgeOffset = offset;
  chunk.bridgeSize = size;
  return TENON_OK;
}

} // namespace tenon::runtime
