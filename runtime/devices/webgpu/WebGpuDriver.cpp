// WebGPU's buffers and its queue. All that is queued goes into one command buffer, and unless the
// kernels are timed into one compute pass.
#include "runtime/devices/webgpu/WebGpuDriver.h"

const tenon_device_backend *tenon_webgpu_backend() {
  using namespace tenon::runtime;
  static constexpr Backend backend = {{attachSession},
                                      "WebGPU",
                                      "TENON_WEBGPU_LIBRARY",
                                      []() -> Driver * { return new wgpu::WebGpuDriver; }};
  return &backend;
}

namespace tenon::runtime::wgpu {

template <typename Result, typename... Arguments>
static Result doNothing(Arguments...) {
  return Result();
}

WebGpuDriver::~WebGpuDriver() {
  // What depends on the device goes first, and the callbacks' state outlasts the device.
  readbacks.truncate(0);
  for (Owned *object : {&pass, &encoder, &querySet, &resolvedQueries, &queue, &device})
    object->reset();
  for (const Adapter &listed : adapters)
    wgpuAdapterRelease(listed.handle);
}

// Even releasing a lost device waits for it, and the library ends the process if that fails. Its
// objects are given up instead.
tenon_status WebGpuDriver::disconnect(const Message &cause) {
#define TENON_DISCONNECT(name, Result, ...) wgpu##name = doNothing<Result, __VA_ARGS__>;
  TENON_WEBGPU_FUNCTIONS(TENON_DISCONNECT)
#undef TENON_DISCONNECT
  return lose(cause);
}

// Many of the library's functions call a lost or full device a validation error, and then only
// the text tells.
void WebGpuDriver::noteError(ErrorType type, const Message &error) {
  if (strstr(error.text(), "device is lost")) {
    disconnect(error);
  } else if (!pendingStatus) {
    bool isFull = type == ErrorType::OutOfMemory || strstr(error.text(), "Not enough memory");
    pendingStatus = isFull ? TENON_OUT_OF_MEMORY : TENON_DEVICE_ERROR;
    pendingError = error;
  }
}

tenon_status WebGpuDriver::check() {
  tenon_status status = std::exchange(pendingStatus, TENON_OK);
  if (tenon_status loss = checkAlive())
    return loss;
  return status ? failDevice(status, "{0}", {&pendingError}) : TENON_OK;
}

tenon_status WebGpuDriver::keep(Owned &owner, Handle object, const Release &release) {
  owner.reset(object, release);
  if (tenon_status status = check()) {
    owner.reset();
    return status;
  }
  return object ? TENON_OK : failDevice(TENON_OUT_OF_MEMORY, "the device is out of memory");
}

tenon_status WebGpuDriver::createBuffer(int64_t size, uint64_t usage, Owned &buffer) {
  BufferDescriptor descriptor = {.usage = usage, .size = static_cast<uint64_t>(size)};
  return keep(buffer, wgpuDeviceCreateBuffer(device, &descriptor), wgpuBufferRelease);
}

tenon_status WebGpuDriver::createBuffer(int64_t size, void *&handle) {
  Owned buffer;
  tenon_status status = createBuffer(
      size, BufferUsage::Storage | BufferUsage::CopySrc | BufferUsage::CopyDst, buffer);
  handle = buffer.take();
  return status;
}

// Cached bind groups may still refer to it, and would keep its memory.
void WebGpuDriver::destroyBuffer(void *handle) {
  wgpuBufferDestroy(handle);
  wgpuBufferRelease(handle);
}

tenon_status WebGpuDriver::write(const Slice &to, const void *from) {
  hasWrites = true;
  int64_t whole = to.size / 4 * 4;
  if (whole)
    wgpuQueueWriteBuffer(queue, to.buffer.handle, to.offset, from, whole);
  if (uint32_t last = 0; whole < to.size) {
    memcpy(&last, static_cast<const char *>(from) + whole, to.size - whole);
    wgpuQueueWriteBuffer(queue, to.buffer.handle, to.offset + whole, &last, sizeof(last));
  }
  return check();
}

tenon_status WebGpuDriver::needEncoder() {
  if (pass) {
    wgpuComputePassEncoderEnd(pass);
    pass.reset();
  }
  return encoder ? check()
                 : keep(encoder, wgpuDeviceCreateCommandEncoder(device, nullptr),
                        wgpuCommandEncoderRelease);
}

tenon_status WebGpuDriver::copy(const Slice &to, const Slice &from) {
  if (tenon_status status = needEncoder())
    return status;
  wgpuCommandEncoderCopyBufferToBuffer(encoder, from.buffer.handle, from.offset, to.buffer.handle,
                                       to.offset, roundUp(to.size, 4));
  return check();
}

tenon_status WebGpuDriver::beginPass() {
  if (tenon_status status = needEncoder())
    return status;
  ComputePassDescriptor descriptor;
  PassTimestampWrites timestamps;
  if (isTimed && hasTimestamps) {
    if (QuerySetDescriptor queries = {.count = 2 * batchSize}; !querySet)
      if (tenon_status status =
              keep(querySet, wgpuDeviceCreateQuerySet(device, &queries), wgpuQuerySetRelease))
        return status;
    timestamps = {nullptr, querySet, queryCount, queryCount + 1};
    queryCount += 2;
    descriptor.timestampWrites = &timestamps;
  }
  return keep(pass, wgpuCommandEncoderBeginComputePass(encoder, &descriptor),
              wgpuComputePassEncoderRelease);
}

tenon_status WebGpuDriver::launch(Step &step) {
  // Core WebGPU has timestamps only at the ends of a pass.
  if (!pass || isTimed)
    if (tenon_status status = beginPass())
      return status;
  auto &prepared = static_cast<WebGpuStep &>(step);
  wgpuComputePassEncoderSetPipeline(pass, prepared.pipeline);
  wgpuComputePassEncoderSetBindGroup(pass, 0, prepared.bindGroup, 0, nullptr);
  wgpuComputePassEncoderDispatchWorkgroups(pass, prepared.width, prepared.height, 1);
  return check();
}

tenon_status WebGpuDriver::read(void *to, const Slice &from) {
  if (readCount == readbacks.size())
    if (tenon_status status = readbacks.resize(readCount + 1))
      return status;
  Readback &readback = readbacks[readCount];
  readback.to = to;
  readback.skipped = from.offset % 4;
  readback.size = from.size;
  int64_t size = readback.getWordBytes();
  if (size > readback.capacity) {
    readback.capacity = 0;
    if (tenon_status status =
            createBuffer(size, BufferUsage::MapRead | BufferUsage::CopyDst, readback.buffer))
      return status;
    readback.capacity = size;
  }
  ++readCount;
  return copy({{readback.buffer}, 0, size}, {from.buffer, from.offset - readback.skipped, size});
}

/// Queues a read of the raw timestamps into new intervals.
tenon_status WebGpuDriver::readTimestamps() {
  if (!resolvedQueries)
    if (tenon_status status =
            createBuffer(batchSize * sizeof(Interval),
                         BufferUsage::QueryResolve | BufferUsage::CopySrc, resolvedQueries))
      return status;
  if (tenon_status status = needEncoder())
    return status;
  wgpuCommandEncoderResolveQuerySet(encoder, querySet, 0, queryCount, resolvedQueries, 0);
  int64_t count = queryCount / 2;
  if (tenon_status status = intervals.resize(intervals.size() + count))
    return status;
  return read(intervals.end() - count, {{resolvedQueries}, 0, count * int64_t{sizeof(Interval)}});
}

tenon_status WebGpuDriver::finish() {
  if (!encoder && !hasWrites)
    return check();
  int64_t firstInterval = intervals.size();
  if (queryCount)
    if (tenon_status status = readTimestamps())
      return status;
  if (tenon_status status = needEncoder())
    return status;
  Owned commands;
  tenon_status status =
      keep(commands, wgpuCommandEncoderFinish(encoder, nullptr), wgpuCommandBufferRelease);
  encoder.reset();
  if (status)
    return status;
  Handle submitted = commands;
  wgpuQueueSubmit(queue, 1, &submitted);
  hasWrites = false;
  queryCount = 0;
  if (tenon_status failure = collectReads())
    return failure;

  if (firstInterval < intervals.size()) {
    double period = wgpuQueueGetTimestampPeriod(queue);
    if (firstInterval == 0)
      firstTick = intervals[0].start;
    for (Interval &interval : std::span(&intervals[firstInterval], intervals.end()))
      for (int64_t *time : {&interval.start, &interval.end})
        *time = static_cast<int64_t>(static_cast<double>(*time - firstTick) * period);
  }
  return TENON_OK;
}

tenon_status WebGpuDriver::collectReads() {
  std::span<Readback> reads(readbacks.begin(), std::exchange(readCount, 0));
  if (tenon_status status = check())
    return status;
  auto onMap = [](MapAsyncStatus status, StringView, void *readback, void *) {
    static_cast<Readback *>(readback)->isMapped = status == MapAsyncStatus::Success;
  };
  for (Readback &readback : reads)
    wgpuBufferMapAsync(readback.buffer, MapMode::Read, 0, readback.getWordBytes(),
                       {.callback = onMap, .userdata1 = &readback});
  wgpuDevicePoll(device, /*wait=*/1, nullptr);

  tenon_status status = check();
  for (Readback &readback : reads) {
    const void *bytes =
        std::exchange(readback.isMapped, false)
            ? wgpuBufferGetConstMappedRange(readback.buffer, 0, readback.getWordBytes())
            : nullptr;
    if (!bytes) {
      status = status ? status : disconnect(quote("a result could not be mapped", SIZE_MAX));
      continue;
    }
    memcpy(readback.to, static_cast<const char *>(bytes) + readback.skipped, readback.size);
    wgpuBufferUnmap(readback.buffer);
  }
  return status;
}

// Writes cannot be taken back, and must not outlast the buffers that they go to.
void WebGpuDriver::abandon() {
  Message error = lastDeviceError();
  pass.reset();
  encoder.reset();
  readCount = 0;
  queryCount = 0;
  if (!check())
    finish();
  lastDeviceError() = error;
}

} // namespace tenon::runtime::wgpu
