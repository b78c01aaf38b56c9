// What OpenCL and WebGPU each provide: devices, buffers, kernels and a queue. All else is shared.
#ifndef TENON_RUNTIME_DEVICES_DRIVER_H
#define TENON_RUNTIME_DEVICES_DRIVER_H

#include "runtime/core/Device.h"
#include "runtime/devices/Support.h"

#include <span>

namespace tenon::runtime {

struct Buffer {
  void *handle = nullptr;
  int64_t serial = 0; ///< Unlike a handle, never used again.
  int64_t size = 0;
};

struct Slice {
  Buffer buffer;
  int64_t offset = 0;
  int64_t size = 0;
  bool isWritable = false; ///< As a binding.
};

/// A module's kernels, as far as the driver has compiled them.
struct Program : HeapObject {
  virtual ~Program() = default;
};

/// A kernel with its arguments in place, to launch any number of times.
struct Step : HeapObject {
  virtual ~Step() = default;
};

struct StepArguments {
  int64_t kernel;
  std::span<const Slice> bindings;     ///< With the fault record last, if the kernel can fault.
  std::span<const int64_t> parameters; ///< From the group count and the tag on.
};

/// Where compiled programs are kept.
struct CachePlace {
  const char *folder; ///< Null for nowhere.
  int64_t size;       ///< The most bytes that they may take.
};

/// Whether the kernel has a form for smaller workgroups, as device_abi.h describes it.
inline bool canTakeTurns(const tenon_device_kernel &kernel) {
  return strstr(kernel.source, "/ TURNS, 1, 1)");
}

/// When a kernel ran, in nanoseconds on the device's clock.
struct Interval {
  int64_t start, end;
};

struct Adapter {
  char name[128];
  char driver[128];
  bool isGpu;
  bool hasDoubles;
  tenon_device_limits limits;
  /// What it lacks that every kernel may count on; null if nothing.
  const char *shortcoming;
  void *handle;
};

/// One thread uses it at a time. Failures are described through failDevice().
class Driver : public HeapObject {
public:
  /// The most launches between two calls of finish(): two timestamps each fill a WebGPU query set.
  static constexpr int64_t batchSize = 2048;

  virtual ~Driver() = default;

  /// Loads the library, which may be null for the usual one, and fills in `adapters`.
  virtual tenon_status load(const char *library) = 0;
  /// The adapter's limits may have been lowered since load().
  virtual tenon_status open(const Adapter &adapter) = 0;

  /// Gives `buffer` at least `size` bytes, in place of those that it had.
  tenon_status allocate(Buffer &buffer, int64_t size);
  /// Nothing that uses the buffer may be queued.
  void release(Buffer &buffer);

  virtual tenon_status build(const tenon_device_program &source, CachePlace cache,
                             Program *&program) = 0;
  virtual tenon_status prepare(Program &program, const StepArguments &arguments, Step *&step) = 0;

  // These four queue work, and host memory must stay until finish(). Copies and launches happen in
  // order, but a write may happen before them, and a read after. Offsets of writes and copies are
  // multiples of 4, and up to 3 bytes after the end may be overwritten.
  virtual tenon_status write(const Slice &to, const void *from) = 0;
  virtual tenon_status copy(const Slice &to, const Slice &from) = 0;
  virtual tenon_status launch(Step &step) = 0;
  virtual tenon_status read(void *to, const Slice &from) = 0;

  /// Submits what is queued and waits for it. With `isTimed`, adds an interval for each launch.
  virtual tenon_status finish() = 0;
  /// After a failure: leaves nothing queued, and the last error as it is.
  virtual void abandon() = 0;
  /// Given how queueing went, finishes or abandons: either way nothing is left queued.
  tenon_status conclude(tenon_status queued);

  /// Whether one kernel may have the same bytes in two bindings, and write to them.
  virtual bool allowsAliasing() const = 0;

  /// Fails once the device has been lost.
  tenon_status checkAlive() const;

  Vector<Adapter> adapters;
  bool isTimed = false; ///< Changes only while nothing is queued.
  Vector<Interval> intervals;

protected:
  virtual tenon_status createBuffer(int64_t size, void *&handle) = 0;
  virtual void destroyBuffer(void *handle) = 0;

  /// Notes that the device is lost, and fails.
  tenon_status lose(const Message &cause);

private:
  int64_t buffersMade = 0;
  bool isLost = false;
  Message causeOfLoss;
};

struct Backend : tenon_device_backend {
  const char *name;
  const char *libraryVariable;
  Driver *(*createDriver)(); ///< Null if memory has run out.
};

/// The tenon_device_backend::attach of both.
tenon_status attachSession(const tenon_device_backend *backend, tenon_device *device,
                           tenon_context *context);

} // namespace tenon::runtime

#endif
