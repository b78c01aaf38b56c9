// Device memory for callers. Each buffer gets a range of the host's addresses as its name, so that
// typed entry points, offsets and the checks for overlap work as they do for host memory.
#include "runtime/devices/Memory.h"

using namespace tenon::runtime;

namespace {

struct Allocation {
  char *start;
  int64_t size;
  tenon_device *device;
  Buffer buffer;
};

/// Those of all devices, by address. There is no list while there are none.
struct Allocations : HeapObject, Vector<Allocation> {};
constinit Mutex allocationsMutex;
constinit Allocations *allocations = nullptr;

uintptr_t toNumber(const void *address) { return reinterpret_cast<uintptr_t>(address); }

Allocation *findFirstAfter(const void *address) {
  return std::partition_point(allocations->begin(), allocations->end(), [&](const Allocation &a) {
    return toNumber(a.start) <= toNumber(address);
  });
}

/// Has a null device if the address is the host's.
Allocation find(const void *address) {
  Lock lock(allocationsMutex);
  if (!allocations)
    return {};
  Allocation *after = findFirstAfter(address);
  if (after == allocations->begin() ||
      toNumber(address) - toNumber(after[-1].start) >= static_cast<uint64_t>(after[-1].size))
    return {};
  return after[-1];
}

tenon_status remember(const Allocation &allocation) {
  Lock lock(allocationsMutex);
  if (!allocations)
    allocations = new Allocations;
  if (!allocations)
    return failHostMemory();
  int64_t position = findFirstAfter(allocation.start) - allocations->begin();
  tenon_status status = allocations->append(allocation);
  if (!status)
    std::rotate(allocations->begin() + position, allocations->end() - 1, allocations->end());
  if (allocations->empty())
    delete std::exchange(allocations, nullptr);
  return status;
}

void forget(const Allocation &allocation) {
  Lock lock(allocationsMutex);
  Allocation *after = findFirstAfter(allocation.start);
  std::copy(after, allocations->end(), after - 1);
  allocations->truncate(allocations->size() - 1);
  if (allocations->empty())
    delete std::exchange(allocations, nullptr);
}

void release(Allocation &allocation) {
  if (allocation.start)
    releaseAddresses(allocation.start, allocation.size);
  Lock lock(allocation.device->mutex);
  allocation.device->driver->release(allocation.buffer);
}

tenon_status allocate(Allocation &allocation) {
  tenon_device &device = *allocation.device;
  if (allocation.size <= 0 || allocation.size > device.info.limits.buffer_size)
    return failDevice(TENON_OUT_OF_MEMORY,
                      "cannot allocate {0} bytes on the device, whose buffers have at most {1}",
                      {allocation.size, device.info.limits.buffer_size});
  allocation.start = reserveAddresses(allocation.size);
  if (!allocation.start)
    return failHostMemory();
  Lock lock(device.mutex);
  if (tenon_status status = device.driver->checkAlive())
    return status;
  return device.driver->allocate(allocation.buffer, allocation.size);
}

void *allocateOrFree(void *self, void *pointer, size_t size) {
  if (pointer) {
    if (Allocation allocation = find(pointer); allocation.start == pointer) {
      forget(allocation);
      release(allocation);
      tenon_device_close(allocation.device);
    }
    return nullptr;
  }
  if (!self) {
    failDevice(TENON_INVALID_ARGUMENT, "the device is null");
    return nullptr;
  }
  Allocation allocation = {
      nullptr, static_cast<int64_t>(size), static_cast<tenon_device *>(self), {}};
  if (allocate(allocation) || remember(allocation)) {
    release(allocation);
    return nullptr;
  }
  allocation.device->retain();
  return allocation.start;
}

/// WebGPU does not copy within one buffer.
tenon_status copyWithin(Driver &driver, const Slice &to, const Slice &from) {
  Slice between = {{}, 0, to.size};
  tenon_status status = driver.allocate(between.buffer, to.size);
  status = status ? status : driver.copy(between, from);
  status = driver.conclude(status ? status : driver.copy(to, between));
  driver.release(between.buffer);
  return status;
}

} // namespace

bool tenon::runtime::isDeviceAddress(const void *address) { return find(address).device; }

tenon_status tenon::runtime::locate(const tenon_device &device, const void *address, int64_t size,
                                    Location &location) {
  location = {};
  Allocation allocation = find(address);
  if (!allocation.device)
    return TENON_OK;
  int64_t offset = static_cast<const char *>(address) - allocation.start;
  int64_t room = allocation.size - offset;
  if (allocation.device != &device)
    return failDevice(TENON_INVALID_ARGUMENT,
                      "is in the memory of another tenon_device; copy it through the host");
  if (size > room)
    return failDevice(TENON_INVALID_ARGUMENT,
                      "has {0} bytes, but its allocation on the device ends after {1}",
                      {size, room});
  if (offset % 4 || (size % 4 && size < room))
    return failDevice(TENON_INVALID_ARGUMENT,
                      "has {0} bytes at offset {1} of an allocation on the device, which moves "
                      "only whole words of 4 bytes; give it an allocation of its own",
                      {size, offset});
  location = {{allocation.buffer, offset, size}, size == room};
  return TENON_OK;
}

tenon_allocator tenon_device_allocator(tenon_device *device) { return {device, allocateOrFree}; }

tenon_status tenon_device_copy(tenon_device *device, void *to, const void *from, size_t size) {
  lastDeviceError().clear();
  if (!device || size > PTRDIFF_MAX || (size && (!to || !from)))
    return failDevice(TENON_INVALID_ARGUMENT, "a pointer is null, or the size is too large");
  if (size == 0)
    return TENON_OK;
  Location target, source;
  if (tenon_status status = locate(*device, to, static_cast<int64_t>(size), target))
    return failDevice(status, "the destination {0}", {&lastDeviceError()});
  if (tenon_status status = locate(*device, from, static_cast<int64_t>(size), source))
    return failDevice(status, "the source {0}", {&lastDeviceError()});
  if (toNumber(to) < toNumber(from) + size && toNumber(from) < toNumber(to) + size)
    return failDevice(TENON_OVERLAP, "the destination overlaps the source");
  if (!target.isOnDevice() && !source.isOnDevice()) {
    memcpy(to, from, size);
    return TENON_OK;
  }

  Lock lock(device->mutex);
  Driver &driver = *device->driver;
  if (tenon_status status = driver.checkAlive())
    return status;
  if (target.slice.buffer.handle == source.slice.buffer.handle)
    return copyWithin(driver, target.slice, source.slice);
  return driver.conclude(!source.isOnDevice()   ? driver.write(target.slice, from)
                         : !target.isOnDevice() ? driver.read(to, source.slice)
                                                : driver.copy(target.slice, source.slice));
}
