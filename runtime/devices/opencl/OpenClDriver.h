// The Driver for OpenCL 1.2.
#ifndef TENON_RUNTIME_DEVICES_OPENCL_OPENCLDRIVER_H
#define TENON_RUNTIME_DEVICES_OPENCL_OPENCLDRIVER_H

#include "runtime/devices/Driver.h"
#include "runtime/devices/opencl/Api.h"

namespace tenon::runtime::cl {

struct OpenClStep final : Step {
  explicit OpenClStep(const Api &api) : api(api) {}
  ~OpenClStep() override {
    if (kernel)
      api.clReleaseKernel(kernel);
  }

  const Api &api;
  Handle kernel = nullptr; ///< Of its own, since a kernel holds one set of arguments.
  size_t globalSize = 0, localSize = 0;
};

struct OpenClProgram;

class OpenClDriver final : public Driver, public Api {
public:
  ~OpenClDriver() override;

  // In Adapters.cpp.
  tenon_status load(const char *library) override;
  tenon_status open(const Adapter &chosen) override;

  // In Programs.cpp.
  tenon_status build(const tenon_device_program &source, CachePlace cache,
                     Program *&program) override;
  tenon_status prepare(Program &program, const StepArguments &arguments, Step *&step) override;

  tenon_status write(const Slice &to, const void *from) override;
  tenon_status copy(const Slice &to, const Slice &from) override;
  tenon_status launch(Step &step) override;
  tenon_status read(void *to, const Slice &from) override;
  tenon_status finish() override;
  void abandon() override;
  bool allowsAliasing() const override { return true; }

private:
  tenon_status createBuffer(int64_t size, void *&handle) override;
  void destroyBuffer(void *handle) override;

  /// The status for what `function` returned.
  tenon_status check(Code code, const char *function);
  tenon_status wait();
  void releaseEvents();
  Handle getQueue() const { return queues[isTimed]; }

  template <typename T>
  T query(Handle of, uint32_t what) const {
    T value = {};
    clGetDeviceInfo(of, what, sizeof(value), &value, nullptr);
    return value;
  }
  tenon_status addAdapters(Handle platform);
  tenon_status describe(Handle platform, Adapter &described) const;

  /// Builds each kernel with the turns that it has so far.
  tenon_status compile(OpenClProgram &program, CachePlace cache);
  /// Gives more turns to the kernels whose workgroups the driver finds too large.
  tenon_status fitKernels(OpenClProgram &program, bool &hasChanged);
  Handle buildFromBinary(std::span<const char> binary, const char *options) const;
  tenon_status buildFromSource(const char *text, const char *options, Handle &program);
  tenon_status getBinary(Handle program, Vector<char> &binary);

  const Adapter *adapter = nullptr;
  Handle context = nullptr;
  Handle queues[2] = {}; ///< Only the second pays for timing.
  Vector<Handle> events;
};

} // namespace tenon::runtime::cl

#endif
