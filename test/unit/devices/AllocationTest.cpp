// Fails each allocation of the device libraries in turn. The linker sends this program's own calls
// of the C library's allocators here, and leaves the drivers' as they are.
#include "test/unit/devices/Spy.h"
#include "test/unit/runtime/System.h"

#include "tenon/profile.h"

#include <mutex>
#include <set>
#include <sys/mman.h>

using namespace tenon::test;
using enum Rig::Region;

namespace {

/// Refuses one request, and keeps track of what the others were given.
class Ledger {
public:
  void refuse(int position) {
    std::lock_guard lock(mutex);
    countdown = position;
  }
  /// Refuses nothing from now on, and tells whether it did.
  bool stop() {
    std::lock_guard lock(mutex);
    return std::exchange(countdown, 0) == 0;
  }
  void *replace(void *old, const std::function<void *()> &allocate) {
    std::lock_guard lock(mutex);
    if (std::exchange(countdown, std::max(countdown - 1, 0)) == 1)
      return nullptr;
    live.erase(old);
    return *live.insert(allocate()).first;
  }
  void forget(void *block) {
    std::lock_guard lock(mutex);
    live.erase(block);
  }
  size_t countLive() {
    std::lock_guard lock(mutex);
    return live.size();
  }

private:
  std::mutex mutex;
  int countdown = 0;
  std::set<void *> live;
};

/// Never destroyed, since memory is freed until the program has ended.
Ledger &getHostLedger() {
  static auto &ledger = *new Ledger;
  return ledger;
}

} // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {
/// Drivers leak, so the ledger does LeakSanitizer's work.
int __lsan_is_turned_off() { return 1; }

decltype(malloc) __real_malloc;
decltype(realloc) __real_realloc;
decltype(free) __real_free;
decltype(mmap) __real_mmap;
decltype(munmap) __real_munmap;

void *__wrap_malloc(size_t size) {
  return getHostLedger().replace(nullptr, [&] { return __real_malloc(size); });
}
void *__wrap_realloc(void *old, size_t size) {
  return getHostLedger().replace(old, [&] { return __real_realloc(old, size); });
}
void __wrap_free(void *block) {
  getHostLedger().forget(block);
  __real_free(block);
}
void *__wrap_mmap(void *start, size_t size, int access, int flags, int file, off_t offset) {
  void *block = getHostLedger().replace(
      nullptr, [&] { return __real_mmap(start, size, access, flags, file, offset); });
  return block ? block : MAP_FAILED;
}
int __wrap_munmap(void *start, size_t size) {
  getHostLedger().forget(start);
  return __real_munmap(start, size);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace {

/// Runs `use` once for each request that it makes of `ledger`. Gives how many there are.
int refuseEach(Ledger &ledger, const std::function<void()> &use) {
  size_t before = ledger.countLive();
  for (int position = 1;; ++position) {
    CAPTURE(position);
    ledger.refuse(position);
    use();
    bool hasRefused = ledger.stop();
    REQUIRE(ledger.countLive() == before);
    if (!hasRefused)
      return position - 1;
  }
}

/// A step may fail for want of memory, and must then work when it is taken again.
void attempt(const std::function<tenon_status()> &step) {
  if (tenon_status status = step()) {
    REQUIRE(status == TENON_OUT_OF_MEMORY);
    REQUIRE(step() == TENON_OK);
  }
}

constexpr int64_t bufferSize = 1 << 15;

/// A context's whole life, with tensors across buffers, a fault record, reads and the profiler.
void useContext(Api api, const Device &device) {
  constexpr int64_t size = 200;
  Rig rig(api, device, Floats(bufferSize / 2, 100));
  rig.arenaSize = 2 * bufferSize;
  rig.script = [&](int64_t n) {
    tenon_binding sum = Rig::at(Arena, bufferSize - 256, n);
    float first = 0;
    rig.add(sum, Rig::at(X, 0, n), Rig::at(Weights, bufferSize - 256, n));
    rig.getDispatcher()->read(rig.getDispatcher(), &sum, 0, sizeof(first), &first);
    return rig.gather(Rig::at(Y, 0, n), sum, Rig::at(Indices, 0, n), "");
  };
  attempt([&] { return rig.tryOpen(); });
  int64_t dims[] = {size / 2, size / 2};
  attempt([&] { return tenon_context_reserve(rig.context, dims, TENON_RESERVE_DENSE); });

  Floats x = count(size), y(size);
  attempt([&] { return rig.call(x.data(), y.data(), size, std::vector<int32_t>(size, 1)); });
  REQUIRE(y == Floats(size, 102));

  tenon_allocator allocator = tenon_device_allocator(device.get());
  float *kept = nullptr;
  attempt([&] {
    kept = static_cast<float *>(allocator.call(allocator.self, nullptr, 1024));
    return kept ? TENON_OK : TENON_OUT_OF_MEMORY;
  });
  tenon_context_profile(rig.context, [](void *, const tenon_step *) {}, nullptr);
  attempt([&] { return rig.call(x.data(), kept, size, std::vector<int32_t>(size, 2)); });
  attempt([&] { return tenon_device_copy(device.get(), kept + size, kept, 4); });
  attempt([&] { return tenon_device_copy(device.get(), y.data(), kept + size, 4); });
  REQUIRE(y[0] == 103);
  allocator.call(allocator.self, kept, 0);
}

Device openSmallDevice(Api api, const char *cache = nullptr) {
  tenon_device_options options = TENON_DEVICE_OPTIONS_INIT;
  options.limits.buffer_size = bufferSize;
  options.cache = cache;
  tenon_device *device = nullptr;
  attempt([&] { return tenon_device_open(getBackend(api), &options, &device); });
  return {device, tenon_device_close};
}

} // namespace

TEST_CASE("each allocation on the host may fail, without a leak or lasting harm") {
  Api api = EACH_API;
  Folder cache;
  // Drivers are slow to start while no device is open.
  Device other = getSharedDevice(api);
  CHECK(refuseEach(getHostLedger(),
                   [&] { useContext(api, openSmallDevice(api, cache.path.c_str())); }) > 30);
}

TEST_CASE("each allocation on the device may fail, without a leak or lasting harm") {
  Ledger buffers;
  SECTION("OpenCL") {
    Device device = openSmallDevice(Api::OpenCl);
    Spy<&cl::Api::clCreateBuffer> create(device);
    Spy<&cl::Api::clReleaseMemObject> release(device);
    create.instead = [&](cl::Handle context, uint64_t flags, size_t size, void *, cl::Code *code) {
      *code = cl::memObjectAllocationFailure;
      return buffers.replace(nullptr,
                             [&] { return create.real(context, flags, size, nullptr, code); });
    };
    release.instead = [&](cl::Handle buffer) {
      buffers.forget(buffer);
      return release.real(buffer);
    };
    CHECK(refuseEach(buffers, [&] { useContext(Api::OpenCl, device); }) > 10);
  }
  SECTION("WebGPU") {
    Device device = openSmallDevice(Api::WebGpu);
    // The driver keeps the buffers through which it reads, until the device closes.
    useContext(Api::WebGpu, device);
    Spy<&wgpu::Api::wgpuDeviceCreateBuffer> create(device);
    Spy<&wgpu::Api::wgpuBufferRelease> release(device);
    create.instead = [&](wgpu::Handle owner, const wgpu::BufferDescriptor *descriptor) {
      return buffers.replace(nullptr, [&] { return create.real(owner, descriptor); });
    };
    release.instead = [&](wgpu::Handle buffer) {
      buffers.forget(buffer);
      release.real(buffer);
    };
    CHECK(refuseEach(buffers, [&] { useContext(Api::WebGpu, device); }) > 10);
  }
}
