// The part of wgpu-native's C API that the runtime uses, declared here so that building needs no
// headers. A test compares each structure and constant with the one whose name is WGPU and ours.
#ifndef TENON_RUNTIME_DEVICES_WEBGPU_API_H
#define TENON_RUNTIME_DEVICES_WEBGPU_API_H

#include <cstddef>
#include <cstdint>

namespace tenon::runtime::wgpu {

/// The layouts change between major versions.
constexpr uint32_t majorVersion = 29;

using Handle = void *;

// clang-format off
enum class AdapterType : uint32_t { CPU = 3, Unknown = 4 };
enum class BackendType : uint32_t { Undefined = 0, D3D12 = 4, Metal = 5, Vulkan = 6 };
enum class BufferBindingType : uint32_t { Uniform = 2, Storage = 3, ReadOnlyStorage = 4 };
enum class CallbackMode : uint32_t { AllowProcessEvents = 2 };
enum class ErrorType : uint32_t { OutOfMemory = 3 };
enum class FeatureName : uint32_t { TimestampQuery = 9 };
enum class MapAsyncStatus : uint32_t { Success = 1 };
enum class QueryType : uint32_t { Timestamp = 2 };
enum class SType : uint32_t { ShaderSourceWGSL = 2, InstanceExtras = 0x30004 };

struct BufferUsage { enum : uint64_t { MapRead = 1, CopySrc = 4, CopyDst = 8, Uniform = 0x40, Storage = 0x80, QueryResolve = 0x200 }; };
struct InstanceBackend { enum : uint64_t { Vulkan = 1, Metal = 4, DX12 = 8 }; };
struct MapMode { enum : uint64_t { Read = 1 }; };
struct ShaderRuntimeChecks { enum : uint64_t { BoundsChecks = 1 }; };
struct ShaderStage { enum : uint64_t { Compute = 4 }; };
// clang-format on

struct StringView {
  const char *data = nullptr;
  size_t length = SIZE_MAX; ///< SIZE_MAX for text that ends with a null character.
};

struct ChainedStruct {
  const void *next = nullptr;
  SType sType = SType::InstanceExtras;
};

struct NativeDisplayHandle {
  uint32_t type = 0;
  void *data[2] = {};
};

struct InstanceExtras {
  ChainedStruct chain = {nullptr, SType::InstanceExtras};
  uint64_t backends = 0;
  uint64_t flags = 0;
  uint32_t dx12ShaderCompiler = 0;
  uint32_t gles3MinorVersion = 0;
  uint32_t glFenceBehaviour = 0;
  StringView dxcPath = {};
  uint32_t dxcMaxShaderModel = 0;
  uint32_t dx12PresentationSystem = 0;
  const void *budgetForDeviceCreation = nullptr;
  const void *budgetForDeviceLoss = nullptr;
  NativeDisplayHandle displayHandle = {};
};

struct InstanceDescriptor {
  const void *nextInChain = nullptr;
  size_t requiredFeatureCount = 0;
  const void *requiredFeatures = nullptr;
  const void *requiredLimits = nullptr;
};

struct AdapterInfo {
  const void *nextInChain = nullptr;
  StringView vendor = {};
  StringView architecture = {};
  StringView device = {};
  StringView description = {};
  BackendType backendType = BackendType::Undefined;
  AdapterType adapterType = AdapterType::Unknown;
  uint32_t vendorID = 0;
  uint32_t deviceID = 0;
  uint32_t subgroupMinSize = 0;
  uint32_t subgroupMaxSize = 0;
};

struct Limits {
  const void *nextInChain = nullptr;
  uint32_t unusedForTextures[11] = {};
  uint32_t maxStorageBuffersPerShaderStage = 0;
  uint32_t maxStorageTexturesPerShaderStage = 0;
  uint32_t maxUniformBuffersPerShaderStage = 0;
  uint64_t maxUniformBufferBindingSize = 0;
  uint64_t maxStorageBufferBindingSize = 0;
  uint32_t minUniformBufferOffsetAlignment = 0;
  uint32_t minStorageBufferOffsetAlignment = 0;
  uint32_t maxVertexBuffers = 0;
  uint64_t maxBufferSize = 0;
  uint32_t unusedForDrawing[5] = {};
  uint32_t maxComputeWorkgroupStorageSize = 0;
  uint32_t maxComputeInvocationsPerWorkgroup = 0;
  uint32_t maxComputeWorkgroupSizeX = 0;
  uint32_t maxComputeWorkgroupSizeY = 0;
  uint32_t maxComputeWorkgroupSizeZ = 0;
  uint32_t maxComputeWorkgroupsPerDimension = 0;
  uint32_t maxImmediateSize = 0;
};

struct QueueDescriptor {
  const void *nextInChain = nullptr;
  StringView label = {};
};

struct DeviceLostCallbackInfo {
  const void *nextInChain = nullptr;
  CallbackMode mode = CallbackMode::AllowProcessEvents;
  void (*callback)(const Handle *, uint32_t, StringView, void *, void *) = nullptr;
  void *userdata1 = nullptr;
  void *userdata2 = nullptr;
};

struct UncapturedErrorCallbackInfo {
  const void *nextInChain = nullptr;
  void (*callback)(const Handle *, ErrorType, StringView, void *, void *) = nullptr;
  void *userdata1 = nullptr;
  void *userdata2 = nullptr;
};

struct RequestDeviceCallbackInfo {
  const void *nextInChain = nullptr;
  CallbackMode mode = CallbackMode::AllowProcessEvents;
  void (*callback)(uint32_t, Handle, StringView, void *, void *) = nullptr;
  void *userdata1 = nullptr;
  void *userdata2 = nullptr;
};

struct BufferMapCallbackInfo {
  const void *nextInChain = nullptr;
  CallbackMode mode = CallbackMode::AllowProcessEvents;
  void (*callback)(MapAsyncStatus, StringView, void *, void *) = nullptr;
  void *userdata1 = nullptr;
  void *userdata2 = nullptr;
};

struct DeviceDescriptor {
  const void *nextInChain = nullptr;
  StringView label = {};
  size_t requiredFeatureCount = 0;
  const FeatureName *requiredFeatures = nullptr;
  const Limits *requiredLimits = nullptr;
  QueueDescriptor defaultQueue = {};
  DeviceLostCallbackInfo deviceLostCallbackInfo = {};
  UncapturedErrorCallbackInfo uncapturedErrorCallbackInfo = {};
};

struct BufferDescriptor {
  const void *nextInChain = nullptr;
  StringView label = {};
  uint64_t usage = 0;
  uint64_t size = 0;
  uint32_t mappedAtCreation = 0;
};

struct ShaderSourceWGSL {
  ChainedStruct chain = {nullptr, SType::ShaderSourceWGSL};
  StringView code = {};
};

struct ShaderModuleDescriptor {
  const void *nextInChain = nullptr;
  StringView label = {};
};

struct BufferBindingLayout {
  const void *nextInChain = nullptr;
  BufferBindingType type = BufferBindingType::Uniform;
  uint32_t hasDynamicOffset = 0;
  uint64_t minBindingSize = 0;
};

struct SamplerBindingLayout {
  const void *nextInChain = nullptr;
  uint32_t type = 0;
};

struct TextureBindingLayout {
  const void *nextInChain = nullptr;
  uint32_t unused[3] = {};
};

struct BindGroupLayoutEntry {
  const void *nextInChain = nullptr;
  uint32_t binding = 0;
  uint64_t visibility = ShaderStage::Compute;
  uint32_t bindingArraySize = 0;
  BufferBindingLayout buffer = {};
  SamplerBindingLayout sampler = {};
  TextureBindingLayout texture = {};
  TextureBindingLayout storageTexture = {};
};

struct BindGroupLayoutDescriptor {
  const void *nextInChain = nullptr;
  StringView label = {};
  size_t entryCount = 0;
  const BindGroupLayoutEntry *entries = nullptr;
};

struct PipelineLayoutDescriptor {
  const void *nextInChain = nullptr;
  StringView label = {};
  size_t bindGroupLayoutCount = 1;
  const Handle *bindGroupLayouts = nullptr;
  uint32_t immediateSize = 0;
};

struct ComputeState {
  const void *nextInChain = nullptr;
  Handle module = nullptr;
  StringView entryPoint = {};
  size_t constantCount = 0;
  const void *constants = nullptr;
};

struct ComputePipelineDescriptor {
  const void *nextInChain = nullptr;
  StringView label = {};
  Handle layout = nullptr;
  ComputeState compute = {};
};

struct BindGroupEntry {
  const void *nextInChain = nullptr;
  uint32_t binding = 0;
  Handle buffer = nullptr;
  uint64_t offset = 0;
  uint64_t size = 0;
  Handle sampler = nullptr;
  Handle textureView = nullptr;
};

struct BindGroupDescriptor {
  const void *nextInChain = nullptr;
  StringView label = {};
  Handle layout = nullptr;
  size_t entryCount = 0;
  const BindGroupEntry *entries = nullptr;
};

struct QuerySetDescriptor {
  const void *nextInChain = nullptr;
  StringView label = {};
  QueryType type = QueryType::Timestamp;
  uint32_t count = 0;
};

struct PassTimestampWrites {
  const void *nextInChain = nullptr;
  Handle querySet = nullptr;
  uint32_t beginningOfPassWriteIndex = 0;
  uint32_t endOfPassWriteIndex = 0;
};

struct ComputePassDescriptor {
  const void *nextInChain = nullptr;
  StringView label = {};
  const PassTimestampWrites *timestampWrites = nullptr;
};

struct Future {
  uint64_t id = 0;
};

/// Each function's name after "wgpu", its result and its parameters.
#define TENON_WEBGPU_FUNCTIONS(X)                                                                  \
  X(CreateInstance, Handle, const InstanceDescriptor *)                                            \
  X(InstanceEnumerateAdapters, size_t, Handle, const void *, Handle *)                             \
  X(InstanceRelease, void, Handle)                                                                 \
  X(AdapterGetInfo, uint32_t, Handle, AdapterInfo *)                                               \
  X(AdapterInfoFreeMembers, void, AdapterInfo)                                                     \
  X(AdapterGetLimits, uint32_t, Handle, Limits *)                                                  \
  X(AdapterHasFeature, uint32_t, Handle, FeatureName)                                              \
  X(AdapterRequestDevice, Future, Handle, const DeviceDescriptor *, RequestDeviceCallbackInfo)     \
  X(AdapterRelease, void, Handle)                                                                  \
  X(DeviceGetQueue, Handle, Handle)                                                                \
  X(DeviceCreateBuffer, Handle, Handle, const BufferDescriptor *)                                  \
  X(DeviceCreateShaderModuleTrusted, Handle, Handle, const ShaderModuleDescriptor *, uint64_t)     \
  X(DeviceCreateBindGroupLayout, Handle, Handle, const BindGroupLayoutDescriptor *)                \
  X(DeviceCreatePipelineLayout, Handle, Handle, const PipelineLayoutDescriptor *)                  \
  X(DeviceCreateComputePipeline, Handle, Handle, const ComputePipelineDescriptor *)                \
  X(DeviceCreateBindGroup, Handle, Handle, const BindGroupDescriptor *)                            \
  X(DeviceCreateQuerySet, Handle, Handle, const QuerySetDescriptor *)                              \
  X(DeviceCreateCommandEncoder, Handle, Handle, const void *)                                      \
  X(DevicePoll, uint32_t, Handle, uint32_t, const void *)                                          \
  X(DeviceRelease, void, Handle)                                                                   \
  X(QueueWriteBuffer, void, Handle, Handle, uint64_t, const void *, size_t)                        \
  X(QueueSubmit, void, Handle, size_t, const Handle *)                                             \
  X(QueueGetTimestampPeriod, float, Handle)                                                        \
  X(QueueRelease, void, Handle)                                                                    \
  X(BufferMapAsync, Future, Handle, uint64_t, size_t, size_t, BufferMapCallbackInfo)               \
  X(BufferGetConstMappedRange, const void *, Handle, size_t, size_t)                               \
  X(BufferUnmap, void, Handle)                                                                     \
  X(BufferDestroy, void, Handle)                                                                   \
  X(BufferRelease, void, Handle)                                                                   \
  X(CommandEncoderBeginComputePass, Handle, Handle, const ComputePassDescriptor *)                 \
  X(CommandEncoderCopyBufferToBuffer, void, Handle, Handle, uint64_t, Handle, uint64_t, uint64_t)  \
  X(CommandEncoderResolveQuerySet, void, Handle, Handle, uint32_t, uint32_t, Handle, uint64_t)     \
  X(CommandEncoderFinish, Handle, Handle, const void *)                                            \
  X(CommandEncoderRelease, void, Handle)                                                           \
  X(CommandBufferRelease, void, Handle)                                                            \
  X(ComputePassEncoderSetPipeline, void, Handle, Handle)                                           \
  X(ComputePassEncoderSetBindGroup, void, Handle, uint32_t, Handle, size_t, const uint32_t *)      \
  X(ComputePassEncoderDispatchWorkgroups, void, Handle, uint32_t, uint32_t, uint32_t)              \
  X(ComputePassEncoderEnd, void, Handle)                                                           \
  X(ComputePassEncoderRelease, void, Handle)                                                       \
  X(ShaderModuleRelease, void, Handle)                                                             \
  X(BindGroupLayoutRelease, void, Handle)                                                          \
  X(PipelineLayoutRelease, void, Handle)                                                           \
  X(ComputePipelineRelease, void, Handle)                                                          \
  X(BindGroupRelease, void, Handle)                                                                \
  X(QuerySetRelease, void, Handle)

struct Api {
#define TENON_DECLARE(name, Result, ...) Result (*wgpu##name)(__VA_ARGS__) = nullptr;
  TENON_WEBGPU_FUNCTIONS(TENON_DECLARE)
#undef TENON_DECLARE
};

} // namespace tenon::runtime::wgpu

#endif
