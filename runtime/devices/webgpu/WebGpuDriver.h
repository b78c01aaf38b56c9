// The Driver for WebGPU, through wgpu-native. That library ends the process when it is handed an
// invalid object, a failed command buffer or a lost device, so each is checked before it is used.
#ifndef TENON_RUNTIME_DEVICES_WEBGPU_WEBGPUDRIVER_H
#define TENON_RUNTIME_DEVICES_WEBGPU_WEBGPUDRIVER_H

#include "runtime/devices/Driver.h"
#include "runtime/devices/webgpu/Api.h"

namespace tenon::runtime::wgpu {

using Release = void (*)(Handle);

/// One reference to an object.
class Owned {
public:
  Owned() = default;
  Owned(const Owned &) = delete;
  Owned &operator=(const Owned &) = delete;
  ~Owned() { reset(); }

  /// `nextRelease` is a member of the driver's Api, which a loss of the device changes.
  void reset(Handle next, const Release &nextRelease) {
    reset();
    handle = next;
    release = &nextRelease;
  }
  void reset() {
    if (handle)
      (*release)(take());
  }
  Handle take() { return std::exchange(handle, nullptr); }
  operator Handle() const { return handle; }

private:
  Handle handle = nullptr;
  const Release *release = nullptr;
};

struct Pipeline {
  Owned layout, pipeline;
};

struct WebGpuStep final : Step {
  Handle pipeline = nullptr;
  Owned parameters, bindGroup;
  uint32_t width = 0, height = 0;
};

class WebGpuDriver final : public Driver, public Api {
public:
  ~WebGpuDriver() override;

  // In Adapters.cpp.
  tenon_status load(const char *library) override;
  tenon_status open(const Adapter &chosen) override;

  // In Pipelines.cpp.
  tenon_status build(const tenon_device_program &source, CachePlace cache,
                     Program *&program) override;
  tenon_status prepare(Program &program, const StepArguments &arguments, Step *&step) override;

  tenon_status write(const Slice &to, const void *from) override;
  tenon_status copy(const Slice &to, const Slice &from) override;
  tenon_status launch(Step &step) override;
  tenon_status read(void *to, const Slice &from) override;
  tenon_status finish() override;
  void abandon() override;
  bool allowsAliasing() const override { return false; }

private:
  /// A buffer that the host can map, and the read that it serves in this batch.
  struct Readback {
    Owned buffer;
    int64_t capacity = 0;
    void *to = nullptr;
    int64_t skipped = 0, size = 0; ///< The bytes before the wanted ones, and those.
    bool isMapped = false;

    int64_t getWordBytes() const { return roundUp(skipped + size, 4); }
  };

  tenon_status createBuffer(int64_t size, void *&handle) override;
  void destroyBuffer(void *handle) override;
  tenon_status createBuffer(int64_t size, uint64_t usage, Owned &buffer);

  void noteError(ErrorType type, const Message &error);
  /// The first error since this was last called. wgpu-native reports them as they happen.
  tenon_status check();
  /// Keeps an object that has just been created, unless that failed.
  tenon_status keep(Owned &owner, Handle object, const Release &release);
  /// Notes that the device is lost, and makes every function of the Api do nothing from then on.
  tenon_status disconnect(const Message &cause);

  /// Whether what the library says of an adapter is laid out as Api.h has it.
  bool hasKnownLayouts(Handle of) const;
  void describe(Adapter &described) const;
  tenon_status compile(const tenon_device_program &source, const StepArguments &arguments,
                       Pipeline &compiled);
  tenon_status checkRules(const StepArguments &arguments) const;

  /// Ends the compute pass, and leaves an encoder open.
  tenon_status needEncoder();
  tenon_status beginPass();
  tenon_status readTimestamps();
  tenon_status collectReads();

  const Adapter *adapter = nullptr;
  Owned instance, device, queue;
  tenon_status pendingStatus = TENON_OK;
  Message pendingError;

  Owned encoder, pass;
  bool hasWrites = false;
  Vector<Readback> readbacks;
  int64_t readCount = 0;

  bool hasTimestamps = false;
  Owned querySet, resolvedQueries;
  uint32_t queryCount = 0;
  int64_t firstTick = 0; ///< Of the first interval, so that a double holds the others exactly.
};

} // namespace tenon::runtime::wgpu

#endif
