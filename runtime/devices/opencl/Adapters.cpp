// Loads OpenCL, describes the devices of all its platforms, and opens one.
#include "runtime/devices/System.h"
#include "runtime/devices/opencl/OpenClDriver.h"

#include <array>
#include <cstdio>

namespace tenon::runtime::cl {

/// Empty if the driver does not say.
static tenon_status queryText(decltype(Api::clGetDeviceInfo) ask, Handle of, uint32_t what,
                              Vector<char> &text) {
  size_t size = 0;
  if (ask(of, what, 0, nullptr, &size))
    size = 0;
  text.truncate(0);
  if (tenon_status status = text.resize(static_cast<int64_t>(size) + 1))
    return status;
  ask(of, what, size, text.begin(), nullptr);
  return TENON_OK;
}

tenon_status OpenClDriver::load(const char *path) {
  SharedLibrary library;
  if (tenon_status status = library.open(
          path,
          {"libOpenCL.so.1", "libOpenCL.so", "/System/Library/Frameworks/OpenCL.framework/OpenCL"},
          "install an OpenCL loader (Debian's is ocl-icd-libopencl1), or name the library in "
          "TENON_OPENCL_LIBRARY"))
    return status;
#define TENON_FIND(name, ...) library.find("cl" #name, cl##name);
  TENON_OPENCL_FUNCTIONS(TENON_FIND)
#undef TENON_FIND
  if (tenon_status status = library.check())
    return status;

  // Having no platform or no device is an error to OpenCL, and an empty list here.
  uint32_t count = 0;
  if (clGetPlatformIDs(0, nullptr, &count) || count == 0)
    return TENON_OK;
  Vector<Handle> platforms;
  if (tenon_status status = platforms.resize(count))
    return status;
  if (clGetPlatformIDs(count, platforms.begin(), nullptr))
    return TENON_OK;
  for (Handle platform : platforms)
    if (tenon_status status = addAdapters(platform))
      return status;
  return TENON_OK;
}

tenon_status OpenClDriver::addAdapters(Handle platform) {
  uint32_t count = 0;
  if (clGetDeviceIDs(platform, deviceTypeAll, 0, nullptr, &count) || count == 0)
    return TENON_OK;
  Vector<Handle> devices;
  if (tenon_status status = devices.resize(count))
    return status;
  if (clGetDeviceIDs(platform, deviceTypeAll, count, devices.begin(), nullptr))
    return TENON_OK;
  for (Handle device : devices) {
    Adapter described = {};
    described.handle = device;
    if (tenon_status status = describe(platform, described))
      return status;
    if (tenon_status status = adapters.append(described))
      return status;
  }
  return TENON_OK;
}

tenon_status OpenClDriver::describe(Handle platform, Adapter &described) const {
  Handle device = described.handle;
  Vector<char> name, version, language, profile, extensions, vendor;
  for (auto [what, text] :
       {std::pair(deviceName, &name), std::pair(driverVersion, &version),
        std::pair(deviceOpenclCVersion, &language), std::pair(deviceProfile, &profile),
        std::pair(deviceExtensions, &extensions)})
    if (tenon_status status = queryText(clGetDeviceInfo, device, what, *text))
      return status;
  if (tenon_status status = queryText(clGetPlatformInfo, platform, platformName, vendor))
    return status;
  snprintf(described.name, sizeof(described.name), "%s", name.begin());
  snprintf(described.driver, sizeof(described.driver), "%s %s", vendor.begin(), version.begin());
  described.isGpu = !(query<uint64_t>(device, deviceType) & deviceTypeCpu);
  described.hasDoubles = strstr(extensions.begin(), "cl_khr_fp64");

  auto bufferSize = static_cast<int64_t>(
      std::min<uint64_t>(query<uint64_t>(device, deviceMaxMemAllocSize), PTRDIFF_MAX / 2));
  constexpr size_t bytesOfBinding = 16; // A pointer and an offset.
  described.limits = {
      .buffer_size = bufferSize,
      .binding_size = bufferSize,
      .binding_count =
          static_cast<int64_t>(query<size_t>(device, deviceMaxParameterSize) / bytesOfBinding),
      .group_count = INT32_MAX, // OpenCL names no limit; this is the lowest known.
      .workgroup_size = static_cast<int64_t>(query<size_t>(device, deviceMaxWorkGroupSize)),
      .workgroup_memory = static_cast<int64_t>(query<uint64_t>(device, deviceLocalMemSize))};

  // Workgroups have one dimension, whose own limit may be lower.
  if (size_t width = query<std::array<size_t, 16>>(device, deviceMaxWorkItemSizes)[0])
    described.limits.workgroup_size =
        std::min(described.limits.workgroup_size, static_cast<int64_t>(width));

  if (!query<uint32_t>(device, deviceCompilerAvailable))
    described.shortcoming = "a compiler";
  else if (strcmp(language.begin(), "OpenCL C 1.2") < 0)
    described.shortcoming = "OpenCL C 1.2";
  else if (!query<uint32_t>(device, deviceEndianLittle))
    described.shortcoming = "little-endian memory";
  else if (strcmp(profile.begin(), "FULL_PROFILE") != 0 && !strstr(extensions.begin(), "_int64"))
    described.shortcoming = "64-bit integers";
  return TENON_OK;
}

tenon_status OpenClDriver::open(const Adapter &chosen) {
  adapter = &chosen;
  intptr_t properties[] = {contextPlatform, query<intptr_t>(chosen.handle, devicePlatform), 0};
  Code code = 0;
  context = clCreateContext(properties, 1, &chosen.handle, nullptr, nullptr, &code);
  if (tenon_status status = check(code, "clCreateContext"))
    return status;
  for (bool isForTiming : {false, true}) {
    queues[isForTiming] =
        clCreateCommandQueue(context, chosen.handle, isForTiming ? queueProfilingEnable : 0, &code);
    if (tenon_status status = check(code, "clCreateCommandQueue"))
      return status;
  }
  return TENON_OK;
}

} // namespace tenon::runtime::cl
