// Loads wgpu-native, describes its adapters, and opens one.
#include "runtime/devices/System.h"
#include "runtime/devices/webgpu/WebGpuDriver.h"

#include <bit>
#include <cstdio>

namespace tenon::runtime::wgpu {

static const char *getName(BackendType type) {
  return type == BackendType::Vulkan ? "Vulkan" : type == BackendType::Metal ? "Metal" : "D3D12";
}

static Message quote(StringView text) {
  return runtime::quote(text.data, text.data ? text.length : 0);
}

/// Lets `ask` fill in a structure that has room behind it. Tells whether it has written `last`, and
/// nothing beyond the structure.
template <typename Structure>
static bool fillsExactly(Structure &answer, uint32_t Structure::*last, auto ask) {
  constexpr uint32_t unwritten = 0xA5A5A5A5;
  struct {
    Structure inner;
    uint32_t room[256];
  } padded = {};
  padded.inner.*last = unwritten;
  std::ranges::fill(padded.room, unwritten);
  ask(&padded.inner);
  answer = padded.inner;
  return answer.*last != unwritten &&
         std::ranges::all_of(padded.room, [](uint32_t word) { return word == unwritten; });
}

bool WebGpuDriver::hasKnownLayouts(Handle of) const {
  Limits limits;
  if (!fillsExactly(limits, &Limits::maxImmediateSize,
                    [&](Limits *to) { wgpuAdapterGetLimits(of, to); }) ||
      !std::has_single_bit(limits.minUniformBufferOffsetAlignment) ||
      !std::has_single_bit(limits.minStorageBufferOffsetAlignment) ||
      limits.maxComputeWorkgroupsPerDimension < limits.maxComputeWorkgroupSizeZ)
    return false;
  AdapterInfo info;
  // It leaves the sizes of subgroups as they are.
  if (!fillsExactly(info, &AdapterInfo::deviceID,
                    [&](AdapterInfo *to) { wgpuAdapterGetInfo(of, to); }))
    return false;
  wgpuAdapterInfoFreeMembers(info);
  return info.backendType == BackendType::Vulkan || info.backendType == BackendType::Metal ||
         info.backendType == BackendType::D3D12;
}

tenon_status WebGpuDriver::load(const char *path) {
  SharedLibrary library;
  if (tenon_status status =
          library.open(path, {"libwgpu_native.so", "libwgpu_native.dylib"},
                       "install wgpu-native 29, which the Python package wgpu 0.33 has too, and "
                       "name it in TENON_WEBGPU_LIBRARY"))
    return status;
  uint32_t (*getVersion)() = nullptr;
  library.find("wgpuGetVersion", getVersion);
  // A build from source reports 0 unless it was told its version. It is then known by functions
  // that earlier versions lack, and by the structures that it fills in.
  uint32_t reported = getVersion ? getVersion() : 0;
  if (!reported)
    for (const char *symbol : {"wgpuComputePassEncoderSetImmediates", "wgpuHasInstanceFeature"})
      library.find(symbol, getVersion);
  else if (uint32_t version = reported >> 24; version != majorVersion)
    return failDevice(TENON_NO_DEVICE,
                      "{0} is wgpu-native {1}, but version {2} is needed; name that in "
                      "TENON_WEBGPU_LIBRARY",
                      {library.getName(), version, majorVersion});
#define TENON_FIND(name, ...) library.find("wgpu" #name, wgpu##name);
  TENON_WEBGPU_FUNCTIONS(TENON_FIND)
#undef TENON_FIND
  if (tenon_status status = library.check())
    return status;

  // Not OpenGL, which would list each GPU again, and wants a display.
  InstanceExtras extras = {.backends = InstanceBackend::Vulkan | InstanceBackend::Metal |
                                       InstanceBackend::DX12};
  InstanceDescriptor descriptor = {.nextInChain = &extras};
  instance.reset(wgpuCreateInstance(&descriptor), wgpuInstanceRelease);
  if (!instance)
    return TENON_OK;
  // The list is made anew for each call, so there is room for GPUs that arrive in between.
  constexpr int64_t room = 16;
  Vector<Handle> handles;
  auto count = static_cast<int64_t>(wgpuInstanceEnumerateAdapters(instance, nullptr, nullptr));
  if (tenon_status status = handles.resize(count + room))
    return status;
  if (tenon_status status = adapters.resize(count + room))
    return status;
  count = static_cast<int64_t>(wgpuInstanceEnumerateAdapters(instance, nullptr, handles.begin()));
  adapters.truncate(count);
  for (int64_t index = 0; index < count; ++index)
    adapters[index].handle = handles[index];
  if (!reported && count && !hasKnownLayouts(handles[0]))
    return failDevice(TENON_NO_DEVICE,
                      "{0} reports no version, and its structures are not those of wgpu-native "
                      "{1}; name that in TENON_WEBGPU_LIBRARY",
                      {library.getName(), majorVersion});
  for (Adapter &listed : adapters)
    describe(listed);
  return TENON_OK;
}

void WebGpuDriver::describe(Adapter &described) const {
  AdapterInfo info;
  wgpuAdapterGetInfo(described.handle, &info);
  snprintf(described.name, sizeof(described.name), "%.127s", quote(info.device).text());
  snprintf(described.driver, sizeof(described.driver), "%s %.100s", getName(info.backendType),
           quote(info.description).text());
  described.isGpu = info.adapterType != AdapterType::CPU;
  wgpuAdapterInfoFreeMembers(info);

  Limits limits;
  wgpuAdapterGetLimits(described.handle, &limits);
  auto toSize = [](uint64_t bytes) {
    return static_cast<int64_t>(std::min<uint64_t>(bytes, PTRDIFF_MAX / 2));
  };
  described.limits = {.buffer_size = toSize(limits.maxBufferSize),
                      .binding_size = toSize(limits.maxStorageBufferBindingSize),
                      .binding_count = limits.maxStorageBuffersPerShaderStage,
                      .group_count = limits.maxComputeWorkgroupsPerDimension,
                      .workgroup_size = std::min(limits.maxComputeInvocationsPerWorkgroup,
                                                 limits.maxComputeWorkgroupSizeX),
                      .workgroup_memory = limits.maxComputeWorkgroupStorageSize};
  if (limits.minStorageBufferOffsetAlignment > TENON_DEVICE_ALIGNMENT)
    described.shortcoming = "bindings at multiples of 256 bytes, which WebGPU requires";
}

tenon_status WebGpuDriver::open(const Adapter &chosen) {
  adapter = &chosen;
  // Lowered limits go to the library too, whose validation then holds the runtime to them.
  Limits limits;
  wgpuAdapterGetLimits(chosen.handle, &limits);
  limits.maxBufferSize = chosen.limits.buffer_size;
  limits.maxStorageBufferBindingSize = chosen.limits.binding_size;
  limits.maxStorageBuffersPerShaderStage = static_cast<uint32_t>(chosen.limits.binding_count);
  limits.maxComputeWorkgroupsPerDimension = static_cast<uint32_t>(chosen.limits.group_count);
  limits.minStorageBufferOffsetAlignment = TENON_DEVICE_ALIGNMENT;
  limits.maxImmediateSize = 0;

  FeatureName timestamps = FeatureName::TimestampQuery;
  hasTimestamps = wgpuAdapterHasFeature(chosen.handle, timestamps);

  auto onLoss = [](const Handle *, uint32_t, StringView text, void *self, void *) {
    static_cast<WebGpuDriver *>(self)->disconnect(quote(text));
  };
  auto onError = [](const Handle *, ErrorType type, StringView text, void *self, void *) {
    static_cast<WebGpuDriver *>(self)->noteError(type, quote(text));
  };
  auto onDevice = [](uint32_t, Handle opened, StringView text, void *self, void *) {
    auto &driver = *static_cast<WebGpuDriver *>(self);
    driver.device.reset(opened, driver.wgpuDeviceRelease);
    driver.pendingError = quote(text);
  };
  DeviceDescriptor descriptor = {
      .requiredFeatureCount = hasTimestamps,
      .requiredFeatures = &timestamps,
      .requiredLimits = &limits,
      .deviceLostCallbackInfo = {.callback = onLoss, .userdata1 = this},
      .uncapturedErrorCallbackInfo = {.callback = onError, .userdata1 = this}};
  // wgpu-native answers before it returns.
  wgpuAdapterRequestDevice(chosen.handle, &descriptor, {.callback = onDevice, .userdata1 = this});
  if (!device)
    return failDevice(TENON_NO_DEVICE, "{0}", {&pendingError});
  return keep(queue, wgpuDeviceGetQueue(device), wgpuQueueRelease);
}

} // namespace tenon::runtime::wgpu
