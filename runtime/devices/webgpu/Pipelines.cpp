// Compiles each WGSL kernel when it is first dispatched, and makes bind groups. wgpu-native's C API
// neither gives nor takes binaries, so there is nothing for the program cache to keep.
#include "runtime/devices/webgpu/WebGpuDriver.h"

namespace tenon::runtime::wgpu {
namespace {

struct WebGpuProgram final : Program {
  explicit WebGpuProgram(const tenon_device_program &source) : source(source) {}

  const tenon_device_program &source;
  Vector<Pipeline> pipelines;
};

/// The parameters come between the tensors and the fault record.
uint32_t getBindingNumber(const tenon_device_kernel &kernel, int64_t position) {
  return static_cast<uint32_t>(position < kernel.binding_count ? position : position + 1);
}

} // namespace

tenon_status WebGpuDriver::build(const tenon_device_program &source, CachePlace,
                                 Program *&program) {
  auto *built = new WebGpuProgram(source);
  program = built;
  return built ? built->pipelines.resize(source.kernel_count) : failHostMemory();
}

tenon_status WebGpuDriver::compile(const tenon_device_program &source,
                                   const StepArguments &arguments, Pipeline &compiled) {
  const tenon_device_kernel &kernel = source.kernels[arguments.kernel];
  Vector<char> text;
  if (tenon_status status = join(text, {source.prelude ? source.prelude : "", kernel.source}))
    return status;
  ShaderSourceWGSL code = {.code = {text.begin()}};
  ShaderModuleDescriptor moduleDescriptor = {.nextInChain = &code, .label = {kernel.name}};
  // The kernels' loops end, and a counter in each to make sure of that would prevent unrolling.
  Owned module;
  if (tenon_status status = keep(module,
                                 wgpuDeviceCreateShaderModuleTrusted(
                                     device, &moduleDescriptor, ShaderRuntimeChecks::BoundsChecks),
                                 wgpuShaderModuleRelease))
    return status;

  Vector<BindGroupLayoutEntry> entries;
  int64_t count = std::ssize(arguments.bindings);
  if (tenon_status status = entries.resize(count + 1))
    return status;
  for (int64_t position = 0; position < count; ++position)
    entries[position] = {.binding = getBindingNumber(kernel, position),
                         .buffer = {.type = arguments.bindings[position].isWritable
                                                ? BufferBindingType::Storage
                                                : BufferBindingType::ReadOnlyStorage}};
  entries[count] = {.binding = static_cast<uint32_t>(kernel.binding_count),
                    .buffer = {.type = BufferBindingType::Uniform}};
  BindGroupLayoutDescriptor groupDescriptor = {.entryCount = static_cast<size_t>(entries.size()),
                                               .entries = entries.begin()};
  if (tenon_status status =
          keep(compiled.layout, wgpuDeviceCreateBindGroupLayout(device, &groupDescriptor),
               wgpuBindGroupLayoutRelease))
    return status;

  Handle groupLayout = compiled.layout;
  PipelineLayoutDescriptor layoutDescriptor = {.bindGroupLayouts = &groupLayout};
  Owned layout;
  if (tenon_status status = keep(layout, wgpuDeviceCreatePipelineLayout(device, &layoutDescriptor),
                                 wgpuPipelineLayoutRelease))
    return status;
  ComputePipelineDescriptor descriptor = {
      .label = {kernel.name},
      .layout = layout,
      .compute = {.module = module, .entryPoint = {kernel.name}}};
  return keep(compiled.pipeline, wgpuDeviceCreateComputePipeline(device, &descriptor),
              wgpuComputePipelineRelease);
}

// wgpu-native lets writable bindings alias, which the specification and the browsers do not.
tenon_status WebGpuDriver::checkRules(const StepArguments &arguments) const {
  for (const Slice &first : arguments.bindings)
    for (const Slice &second : std::span(arguments.bindings.data(), &first))
      if (first.buffer.handle == second.buffer.handle && (first.isWritable || second.isWritable) &&
          first.offset < second.offset + second.size && second.offset < first.offset + first.size)
        return failDevice(TENON_DEVICE_ERROR, "two of its writable bindings overlap");
  int64_t groups = arguments.parameters[0], limit = adapter->limits.group_count;
  if (divideUp(groups, limit) > limit)
    return failDevice(TENON_DEVICE_ERROR,
                      "it takes {0} workgroups, but \"{1}\" allows {2} by {2}; use smaller "
                      "dimensions",
                      {groups, adapter->name, limit});
  return TENON_OK;
}

tenon_status WebGpuDriver::prepare(Program &program, const StepArguments &arguments, Step *&step) {
  if (tenon_status status = checkRules(arguments))
    return status;
  auto &built = static_cast<WebGpuProgram &>(program);
  const tenon_device_kernel &kernel = built.source.kernels[arguments.kernel];
  Pipeline &compiled = built.pipelines[arguments.kernel];
  if (!compiled.pipeline)
    if (tenon_status status = compile(built.source, arguments, compiled))
      return status;

  auto *prepared = new WebGpuStep;
  step = prepared;
  if (!prepared)
    return failHostMemory();
  prepared->pipeline = compiled.pipeline;
  // Rows of equal length leave fewer idle workgroups than full ones would.
  int64_t groups = arguments.parameters[0];
  prepared->height = static_cast<uint32_t>(divideUp(groups, adapter->limits.group_count));
  prepared->width = static_cast<uint32_t>(divideUp(groups, prepared->height));

  Vector<int32_t> words;
  if (tenon_status status = words.resize(roundUp(std::ssize(arguments.parameters), 4)))
    return status;
  std::ranges::copy(arguments.parameters, words.begin());
  int64_t size = words.size() * 4;
  if (tenon_status status =
          createBuffer(size, BufferUsage::Uniform | BufferUsage::CopyDst, prepared->parameters))
    return status;
  if (tenon_status status = write({{prepared->parameters}, 0, size}, words.begin()))
    return status;

  Vector<BindGroupEntry> entries;
  int64_t count = std::ssize(arguments.bindings);
  if (tenon_status status = entries.resize(count + 1))
    return status;
  for (int64_t position = 0; position < count; ++position) {
    const Slice &slice = arguments.bindings[position];
    entries[position] = {.binding = getBindingNumber(kernel, position),
                         .buffer = slice.buffer.handle,
                         .offset = static_cast<uint64_t>(slice.offset),
                         .size = static_cast<uint64_t>(slice.size)};
  }
  entries[count] = {.binding = static_cast<uint32_t>(kernel.binding_count),
                    .buffer = prepared->parameters,
                    .size = static_cast<uint64_t>(size)};
  BindGroupDescriptor descriptor = {.layout = compiled.layout,
                                    .entryCount = static_cast<size_t>(entries.size()),
                                    .entries = entries.begin()};
  return keep(prepared->bindGroup, wgpuDeviceCreateBindGroup(device, &descriptor),
              wgpuBindGroupRelease);
}

} // namespace tenon::runtime::wgpu
