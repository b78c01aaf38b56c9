// The part of OpenCL 1.2 that the runtime uses, declared here so that building needs no headers.
// A test compares each constant with Khronos's, whose name is CL_ and ours in capitals.
#ifndef TENON_RUNTIME_DEVICES_OPENCL_API_H
#define TENON_RUNTIME_DEVICES_OPENCL_API_H

#include <cstddef>
#include <cstdint>

namespace tenon::runtime::cl {

using Handle = void *;
using Code = int32_t;

// Codes.
constexpr Code deviceNotAvailable = -2;
constexpr Code compilerNotAvailable = -3;
constexpr Code memObjectAllocationFailure = -4;
constexpr Code outOfResources = -5;
constexpr Code outOfHostMemory = -6;
constexpr Code buildProgramFailure = -11;
constexpr Code execStatusErrorForEventsInWaitList = -14;
constexpr Code invalidCommandQueue = -36;
constexpr Code invalidWorkGroupSize = -54;
constexpr Code invalidBufferSize = -61;

// What may be asked for.
constexpr uint32_t platformName = 0x0902;
constexpr uint32_t deviceType = 0x1000;
constexpr uint32_t deviceMaxWorkGroupSize = 0x1004;
constexpr uint32_t deviceMaxWorkItemSizes = 0x1005;
constexpr uint32_t deviceAddressBits = 0x100D;
constexpr uint32_t deviceMaxMemAllocSize = 0x1010;
constexpr uint32_t deviceMaxParameterSize = 0x1017;
constexpr uint32_t deviceSingleFpConfig = 0x101B;
constexpr uint32_t deviceLocalMemSize = 0x1023;
constexpr uint32_t deviceEndianLittle = 0x1026;
constexpr uint32_t deviceCompilerAvailable = 0x1028;
constexpr uint32_t deviceName = 0x102B;
constexpr uint32_t driverVersion = 0x102D;
constexpr uint32_t deviceProfile = 0x102E;
constexpr uint32_t deviceExtensions = 0x1030;
constexpr uint32_t devicePlatform = 0x1031;
constexpr uint32_t deviceOpenclCVersion = 0x103D;
constexpr uint32_t contextPlatform = 0x1084;
constexpr uint32_t programBinarySizes = 0x1165;
constexpr uint32_t programBinaries = 0x1166;
constexpr uint32_t programBuildLog = 0x1183;
constexpr uint32_t kernelWorkGroupSize = 0x11B0;
constexpr uint32_t profilingCommandStart = 0x1282;
constexpr uint32_t profilingCommandEnd = 0x1283;

// Flags.
constexpr uint64_t deviceTypeCpu = 1 << 1;
constexpr uint64_t deviceTypeAll = 0xFFFFFFFF;
constexpr uint64_t fpCorrectlyRoundedDivideSqrt = 1 << 7;
constexpr uint64_t memReadWrite = 1 << 0;
constexpr uint64_t migrateMemObjectContentUndefined = 1 << 1;
constexpr uint64_t queueProfilingEnable = 1 << 1;

/// Each function's name after "cl", its result and its parameters.
#define TENON_OPENCL_FUNCTIONS(X)                                                                  \
  X(GetPlatformIDs, Code, uint32_t, Handle *, uint32_t *)                                          \
  X(GetPlatformInfo, Code, Handle, uint32_t, size_t, void *, size_t *)                             \
  X(GetDeviceIDs, Code, Handle, uint64_t, uint32_t, Handle *, uint32_t *)                          \
  X(GetDeviceInfo, Code, Handle, uint32_t, size_t, void *, size_t *)                               \
  X(CreateContext, Handle, const intptr_t *, uint32_t, const Handle *, void *, void *, Code *)     \
  X(ReleaseContext, Code, Handle)                                                                  \
  X(CreateCommandQueue, Handle, Handle, Handle, uint64_t, Code *)                                  \
  X(ReleaseCommandQueue, Code, Handle)                                                             \
  X(CreateBuffer, Handle, Handle, uint64_t, size_t, void *, Code *)                                \
  X(ReleaseMemObject, Code, Handle)                                                                \
  X(CreateProgramWithSource, Handle, Handle, uint32_t, const char **, const size_t *, Code *)      \
  X(CreateProgramWithBinary, Handle, Handle, uint32_t, const Handle *, const size_t *,             \
    const char **, Code *, Code *)                                                                 \
  X(BuildProgram, Code, Handle, uint32_t, const Handle *, const char *, void *, void *)            \
  X(GetProgramInfo, Code, Handle, uint32_t, size_t, void *, size_t *)                              \
  X(GetProgramBuildInfo, Code, Handle, Handle, uint32_t, size_t, void *, size_t *)                 \
  X(ReleaseProgram, Code, Handle)                                                                  \
  X(CreateKernel, Handle, Handle, const char *, Code *)                                            \
  X(GetKernelWorkGroupInfo, Code, Handle, Handle, uint32_t, size_t, void *, size_t *)              \
  X(SetKernelArg, Code, Handle, uint32_t, size_t, const void *)                                    \
  X(ReleaseKernel, Code, Handle)                                                                   \
  X(EnqueueMigrateMemObjects, Code, Handle, uint32_t, const Handle *, uint64_t, uint32_t,          \
    const Handle *, Handle *)                                                                      \
  X(EnqueueWriteBuffer, Code, Handle, Handle, uint32_t, size_t, size_t, const void *, uint32_t,    \
    const Handle *, Handle *)                                                                      \
  X(EnqueueReadBuffer, Code, Handle, Handle, uint32_t, size_t, size_t, void *, uint32_t,           \
    const Handle *, Handle *)                                                                      \
  X(EnqueueCopyBuffer, Code, Handle, Handle, Handle, size_t, size_t, size_t, uint32_t,             \
    const Handle *, Handle *)                                                                      \
  X(EnqueueNDRangeKernel, Code, Handle, Handle, uint32_t, const size_t *, const size_t *,          \
    const size_t *, uint32_t, const Handle *, Handle *)                                            \
  X(Finish, Code, Handle)                                                                          \
  X(GetEventProfilingInfo, Code, Handle, uint32_t, size_t, void *, size_t *)                       \
  X(ReleaseEvent, Code, Handle)

struct Api {
#define TENON_DECLARE(name, Result, ...) Result (*cl##name)(__VA_ARGS__) = nullptr;
  TENON_OPENCL_FUNCTIONS(TENON_DECLARE)
#undef TENON_DECLARE
};

} // namespace tenon::runtime::cl

#endif
