// OpenCL's buffers and its queue, which runs in order and is waited for once a call.
#include "runtime/devices/opencl/OpenClDriver.h"

const tenon_device_backend *tenon_opencl_backend() {
  using namespace tenon::runtime;
  static constexpr Backend backend = {{attachSession},
                                      "OpenCL",
                                      "TENON_OPENCL_LIBRARY",
                                      []() -> Driver * { return new cl::OpenClDriver; }};
  return &backend;
}

namespace tenon::runtime::cl {
namespace {

struct KnownCode {
  Code code;
  tenon_status status;
  const char *meaning;
};

constexpr KnownCode knownCodes[] = {
    {deviceNotAvailable, TENON_DEVICE_LOST, "the device is not available"},
    {compilerNotAvailable, TENON_DEVICE_ERROR, "the driver has no compiler"},
    {memObjectAllocationFailure, TENON_OUT_OF_MEMORY, "the device is out of memory"},
    {outOfResources, TENON_OUT_OF_MEMORY, "the device is out of resources"},
    {outOfHostMemory, TENON_OUT_OF_MEMORY, "the driver is out of the host's memory"},
    {execStatusErrorForEventsInWaitList, TENON_DEVICE_LOST, "a kernel was stopped"},
    {invalidCommandQueue, TENON_DEVICE_LOST, "the queue is no longer valid"},
    {invalidBufferSize, TENON_OUT_OF_MEMORY, "the buffer is too large"}};

} // namespace

OpenClDriver::~OpenClDriver() {
  for (Handle queue : queues)
    if (queue)
      clReleaseCommandQueue(queue);
  if (context)
    clReleaseContext(context);
}

tenon_status OpenClDriver::check(Code code, const char *function) {
  if (!code)
    return TENON_OK;
  const KnownCode *known = std::ranges::find(knownCodes, code, &KnownCode::code);
  if (known == std::end(knownCodes))
    return failDevice(TENON_DEVICE_ERROR, "{0} gave the OpenCL error {1}", {function, code});
  failDevice(known->status, "{0} gave the OpenCL error {1}: {2}", {function, code, known->meaning});
  return known->status == TENON_DEVICE_LOST ? lose(lastDeviceError()) : known->status;
}

tenon_status OpenClDriver::createBuffer(int64_t size, void *&handle) {
  Code code = 0;
  handle = clCreateBuffer(context, memReadWrite, size, nullptr, &code);
  if (tenon_status status = check(code, "clCreateBuffer"))
    return status;
  // Drivers put off finding the memory, and would fail some later call instead of this one.
  tenon_status status =
      check(clEnqueueMigrateMemObjects(getQueue(), 1, &handle, migrateMemObjectContentUndefined, 0,
                                       nullptr, nullptr),
            "clEnqueueMigrateMemObjects");
  status = status ? status : wait();
  if (status)
    destroyBuffer(handle);
  return status;
}

void OpenClDriver::destroyBuffer(void *handle) { clReleaseMemObject(handle); }

tenon_status OpenClDriver::write(const Slice &to, const void *from) {
  return check(clEnqueueWriteBuffer(getQueue(), to.buffer.handle, /*blocking=*/0, to.offset,
                                    to.size, from, 0, nullptr, nullptr),
               "clEnqueueWriteBuffer");
}

tenon_status OpenClDriver::read(void *to, const Slice &from) {
  return check(clEnqueueReadBuffer(getQueue(), from.buffer.handle, /*blocking=*/0, from.offset,
                                   from.size, to, 0, nullptr, nullptr),
               "clEnqueueReadBuffer");
}

tenon_status OpenClDriver::copy(const Slice &to, const Slice &from) {
  return check(clEnqueueCopyBuffer(getQueue(), from.buffer.handle, to.buffer.handle, from.offset,
                                   to.offset, to.size, 0, nullptr, nullptr),
               "clEnqueueCopyBuffer");
}

tenon_status OpenClDriver::launch(Step &step) {
  auto &prepared = static_cast<OpenClStep &>(step);
  if (isTimed)
    if (tenon_status status = events.append(nullptr))
      return status;
  Code code =
      clEnqueueNDRangeKernel(getQueue(), prepared.kernel, 1, nullptr, &prepared.globalSize,
                             &prepared.localSize, 0, nullptr, isTimed ? events.end() - 1 : nullptr);
  // Buffers have their memory by now, so what is lacking here is a processor's.
  if (code == outOfResources || code == invalidWorkGroupSize)
    return failDevice(TENON_DEVICE_ERROR,
                      "\"{0}\" lacks the registers or the workgroup memory for {1} invocations of "
                      "its kernel (OpenCL error {2}); lower workgroup_size in TENON_GPU_LIMITS",
                      {adapter->name, static_cast<int64_t>(prepared.localSize), code});
  return check(code, "clEnqueueNDRangeKernel");
}

// Drivers report a reset or a crashed kernel with any code they like, often "out of resources".
tenon_status OpenClDriver::wait() {
  Code code = clFinish(getQueue());
  tenon_status status = check(code, "clFinish");
  if (status && code != memObjectAllocationFailure && code != outOfHostMemory)
    return lose(lastDeviceError());
  return status;
}

tenon_status OpenClDriver::finish() {
  if (tenon_status status = wait())
    return status;
  for (Handle event : events) {
    Interval interval = {};
    clGetEventProfilingInfo(event, profilingCommandStart, sizeof(int64_t), &interval.start,
                            nullptr);
    clGetEventProfilingInfo(event, profilingCommandEnd, sizeof(int64_t), &interval.end, nullptr);
    if (tenon_status status = intervals.append(interval))
      return status;
  }
  releaseEvents();
  return TENON_OK;
}

void OpenClDriver::abandon() {
  clFinish(getQueue());
  releaseEvents();
}

void OpenClDriver::releaseEvents() {
  for (Handle event : events)
    if (event)
      clReleaseEvent(event);
  events.truncate(0);
}

} // namespace tenon::runtime::cl
