// Builds all of a module's kernels as one OpenCL program, and sets their arguments.
#include "runtime/devices/ProgramCache.h"
#include "runtime/devices/opencl/OpenClDriver.h"

namespace tenon::runtime::cl {
namespace {

struct OpenClProgram final : Program {
  OpenClProgram(const Api &api, const tenon_device_program &source) : api(api), source(source) {}
  ~OpenClProgram() override {
    if (handle)
      api.clReleaseProgram(handle);
  }

  const Api &api;
  const tenon_device_program &source;
  Handle handle = nullptr;
};

} // namespace

tenon_status OpenClDriver::build(const tenon_device_program &source, const char *cache,
                                 Program *&program) {
  auto *built = new OpenClProgram(*this, source);
  program = built;
  if (!built)
    return failHostMemory();
  const char *options =
      query<uint64_t>(adapter->handle, deviceSingleFpConfig) & fpCorrectlyRoundedDivideSqrt
          ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"
          : "-cl-std=CL1.2 -w";

  // The key is all that the binary depends on, and ends with the source.
  Vector<char> key;
  if (tenon_status status = join(key, {adapter->name, "\n", adapter->driver, "\n", options, "\n"}))
    return status;
  int64_t sourceStart = key.size() - 1;
  if (tenon_status status = extend(key, source.prelude ? source.prelude : ""))
    return status;
  for (const tenon_device_kernel &kernel : std::span(source.kernels, source.kernel_count))
    if (tenon_status status = extend(key, kernel.source))
      return status;

  CacheEntry entry(cache, key);
  built->handle = buildFromBinary(entry.load(), options);
  if (built->handle)
    return TENON_OK;
  if (tenon_status status = buildFromSource(&key[sourceStart], options, built->handle))
    return status;
  if (Vector<char> binary;
      entry.isEnabled() && !getBinary(built->handle, binary) && !binary.empty())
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
  prepared->localSize = kernel.workgroup_size;
  prepared->globalSize = static_cast<size_t>(groups * kernel.workgroup_size);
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
