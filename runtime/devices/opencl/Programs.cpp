// Builds all of a module's kernels as one OpenCL program, and sets their arguments.
#include "runtime/devices/ProgramCache.h"
#include "runtime/devices/opencl/OpenClDriver.h"

namespace tenon::runtime::cl {

struct OpenClProgram final : Program {
  OpenClProgram(const Api &api, const tenon_device_program &source) : api(api), source(source) {}
  ~OpenClProgram() override { release(); }

  void release() {
    if (handle)
      api.clReleaseProgram(std::exchange(handle, nullptr));
  }

  int64_t getWorkgroupSize(int64_t kernel) const {
    return source.kernels[kernel].workgroup_size / turns[kernel];
  }

  /// Halves a kernel's workgroup until it has at most `limit` invocations. Tells whether it has.
  bool shrink(int64_t kernel, int64_t limit) const {
    while (getWorkgroupSize(kernel) > limit && getWorkgroupSize(kernel) % 2 == 0 &&
           canTakeTurns(source.kernels[kernel]))
      turns[kernel] *= 2;
    return getWorkgroupSize(kernel) <= limit;
  }

  /// Adds the source to `text`.
  tenon_status write(Vector<char> &text) const {
    bool takesTurns = std::ranges::any_of(turns, [](int64_t count) { return count > 1; });
    tenon_status status = extend(text, takesTurns ? "#define TURNS 1\n" : "");
    status = status ? status : extend(text, source.prelude ? source.prelude : "");
    for (int64_t kernel = 0; kernel < turns.size() && !status; ++kernel) {
      Message definition;
      definition.format(takesTurns ? "#undef TURNS\n#define TURNS {0}\n" : "", {turns[kernel]});
      status = extend(text, definition.text());
      status = status ? status : extend(text, source.kernels[kernel].source);
    }
    return status;
  }

  const Api &api;
  const tenon_device_program &source;
  Handle handle = nullptr;
  /// For each kernel, how many of its threads one invocation stands for.
  Vector<int64_t> turns;
};

// How large a kernel's workgroup may be depends on its registers, and so is known only once it has
// been built. That may have to be done again, with smaller ones.
tenon_status OpenClDriver::build(const tenon_device_program &source, CachePlace cache,
                                 Program *&program) {
  auto *built = new OpenClProgram(*this, source);
  program = built;
  if (!built || built->turns.resize(source.kernel_count))
    return failHostMemory();
  for (int64_t kernel = 0; kernel < source.kernel_count; ++kernel) {
    built->turns[kernel] = 1;
    built->shrink(kernel, adapter->limits.workgroup_size);
  }
  for (bool hasChanged = true; std::exchange(hasChanged, false);) {
    built->release();
    tenon_status status = compile(*built, cache);
    status = status ? status : fitKernels(*built, hasChanged);
    if (status)
      return status;
  }
  return TENON_OK;
}

tenon_status OpenClDriver::fitKernels(OpenClProgram &program, bool &hasChanged) {
  for (int64_t number = 0; number < program.source.kernel_count; ++number) {
    const char *name = program.source.kernels[number].name;
    Code code = 0;
    Handle kernel = clCreateKernel(program.handle, name, &code);
    if (tenon_status status = check(code, "clCreateKernel"))
      return status;
    size_t allowed = 0;
    code = clGetKernelWorkGroupInfo(kernel, adapter->handle, kernelWorkGroupSize, sizeof(allowed),
                                    &allowed, nullptr);
    clReleaseKernel(kernel);
    if (tenon_status status = check(code, "clGetKernelWorkGroupInfo"))
      return status;
    auto limit = static_cast<int64_t>(std::min<size_t>(allowed, INT32_MAX));
    hasChanged |= program.getWorkgroupSize(number) > limit;
    if (!program.shrink(number, limit))
      return failDevice(TENON_DEVICE_ERROR,
                        "kernel {0} needs {1} invocations a workgroup, but \"{2}\" has registers "
                        "and workgroup memory for {3}; {4}use another device",
                        {name, program.getWorkgroupSize(number), adapter->name, limit,
                         limit ? "compile the model again, or " : ""});
  }
  return TENON_OK;
}

tenon_status OpenClDriver::compile(OpenClProgram &program, CachePlace cache) {
  const char *options =
      query<uint64_t>(adapter->handle, deviceSingleFpConfig) & fpCorrectlyRoundedDivideSqrt
          ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"
          : "-cl-std=CL1.2 -w";

  // The key is all that the binary depends on, and ends with the source.
  Vector<char> key;
  if (tenon_status status = join(key, {adapter->name, "\n", adapter->driver, "\n", options, "\n"}))
    return status;
  int64_t sourceStart = key.size() - 1;
  if (tenon_status status = program.write(key))
    return status;

  CacheEntry entry(cache, key);
  program.handle = buildFromBinary(entry.load(), options);
  if (program.handle)
    return TENON_OK;
  if (tenon_status status = buildFromSource(&key[sourceStart], options, program.handle))
    return status;
  if (Vector<char> binary;
      entry.isEnabled() && !getBinary(program.handle, binary) && !binary.empty())
    entry.store(binary);
  return TENON_OK;
}

Handle OpenClDriver::buildFromBinary(std::span<const char> binary, const char *options) const {
  if (binary.empty())
    return nullptr;
  const char *data = binary.data();
  size_t size = binary.size();
  Handle program =
      clCreateProgramWithBinary(context, 1, &adapter->handle, &size, &data, nullptr, nullptr);
  if (program && clBuildProgram(program, 1, &adapter->handle, options, nullptr, nullptr))
    clReleaseProgram(std::exchange(program, nullptr));
  return program;
}

tenon_status OpenClDriver::buildFromSource(const char *text, const char *options, Handle &program) {
  Code code = 0;
  program = clCreateProgramWithSource(context, 1, &text, nullptr, &code);
  if (tenon_status status = check(code, "clCreateProgramWithSource"))
    return status;
  code = clBuildProgram(program, 1, &adapter->handle, options, nullptr, nullptr);
  if (code != buildProgramFailure)
    return check(code, "clBuildProgram");

  size_t size = 0;
  clGetProgramBuildInfo(program, adapter->handle, programBuildLog, 0, nullptr, &size);
  Vector<char> log;
  if (tenon_status status = log.resize(static_cast<int64_t>(size) + 1))
    return status;
  clGetProgramBuildInfo(program, adapter->handle, programBuildLog, size, log.begin(), nullptr);
  Message cause = quote(log.begin(), size);
  return failDevice(TENON_DEVICE_ERROR, "the driver of \"{0}\" cannot compile the kernels: {1}",
                    {adapter->name, &cause});
}

tenon_status OpenClDriver::getBinary(Handle program, Vector<char> &binary) {
  size_t size = 0;
  if (clGetProgramInfo(program, programBinarySizes, sizeof(size), &size, nullptr) || size == 0)
    return TENON_OK;
  if (tenon_status status = binary.resize(static_cast<int64_t>(size)))
    return status;
  char *data = binary.begin();
  if (clGetProgramInfo(program, programBinaries, sizeof(data), static_cast<void *>(&data), nullptr))
    binary.truncate(0);
  return TENON_OK;
}

tenon_status OpenClDriver::prepare(Program &program, const StepArguments &arguments, Step *&step) {
  auto &built = static_cast<OpenClProgram &>(program);
  const tenon_device_kernel &kernel = built.source.kernels[arguments.kernel];
  int64_t groups = arguments.parameters[0], limit = adapter->limits.group_count;
  if (sizeof(size_t) == 4 || query<uint32_t>(adapter->handle, deviceAddressBits) == 32)
    limit = std::min<int64_t>(limit, UINT32_MAX / kernel.workgroup_size);
  if (groups > limit)
    return failDevice(TENON_DEVICE_ERROR,
                      "it takes {0} workgroups, but \"{1}\" allows {2}; use smaller dimensions",
                      {groups, adapter->name, limit});

  auto *prepared = new OpenClStep(*this);
  step = prepared;
  if (!prepared)
    return failHostMemory();
  prepared->localSize = built.getWorkgroupSize(arguments.kernel);
  prepared->globalSize = static_cast<size_t>(groups) * prepared->localSize;
  Code code = 0;
  prepared->kernel = clCreateKernel(built.handle, kernel.name, &code);
  if (tenon_status status = check(code, "clCreateKernel"))
    return status;

  uint32_t position = 0;
  auto add = [&]<typename T>(T value) {
    if (!code)
      code = clSetKernelArg(prepared->kernel, position++, sizeof(T), static_cast<void *>(&value));
  };
  for (const Slice &slice : arguments.bindings.first(kernel.binding_count)) {
    add(slice.buffer.handle);
    add(slice.offset);
  }
  if (kernel.can_fault)
    add(arguments.bindings.back().buffer.handle);
  for (int64_t value : arguments.parameters)
    kernel.parameter_size == 4 ? add(static_cast<int32_t>(value)) : add(value);
  return check(code, "clSetKernelArg");
}

} // namespace tenon::runtime::cl
