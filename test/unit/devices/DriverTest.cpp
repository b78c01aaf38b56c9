// What the runtime asks of a driver, and what it does when that fails.
#include "runtime/devices/ProgramCache.h"
#include "test/unit/devices/Spy.h"
#include "test/unit/runtime/System.h"

#include <dlfcn.h>
#include <filesystem>
#include <fstream>
#include <sys/resource.h>
#include <unistd.h>

using namespace tenon::test;
using enum Rig::Region;

namespace {

template <auto Submit, auto Prepare, auto Write>
void checkRequests(Api api) {
  Rig rig(api, getSharedDevice(api), count(8));
  rig.arenaSize = 256;
  rig.script = [&](int64_t n) {
    rig.add(Rig::at(Arena, 0, n), Rig::at(X, 0, n), Rig::at(Weights, 0, n));
    return rig.scale(Rig::at(Y, 0, n), Rig::at(Arena, 0, n), 2);
  };
  CHECK(rig.open()(count(8)) == count(8, 4));
  auto x = allocate(rig.device, count(8)), y = allocate(rig.device, Floats(8));
  REQUIRE(rig.call(x.get(), y.get(), 8) == TENON_OK);

  Spy<Submit> submit(rig.device);
  Spy<Prepare> prepare(rig.device);
  Spy<Write> write(rig.device);
  CHECK(rig(count(8, 2)) == count(8, 6));
  CHECK((submit.calls == 1 && prepare.calls == 0 && write.calls == 1));
  REQUIRE(rig.call(x.get(), y.get(), 8) == TENON_OK);
  CHECK((submit.calls == 2 && prepare.calls == 0 && write.calls == 1));

  tenon_context_options options = TENON_CONTEXT_OPTIONS_INIT;
  options.device = rig.device.get();
  tenon_context *first = rig.context;
  REQUIRE(tenon_context_create(&rig.module, &options, &rig.context) == TENON_OK);
  tenon_context_destroy(first);
  CHECK(write.calls == 1);
  CHECK(rig(count(8)) == count(8, 4));
}

/// Each call asks for the arena twice, as a loop would, and the second time for more.
template <auto Create>
void checkLateArena(Api api) {
  Rig rig(api, getSharedDevice(api));
  int64_t size = 0;
  rig.script = [&](int64_t n) {
    tenon_dispatcher *dispatcher = rig.getDispatcher();
    dispatcher->reserve(dispatcher, Late, size, size, "node \"count\"");
    rig.scale(Rig::at(Late, size - 256, n), Rig::at(X, 0, n), 2);
    rig.scale(Rig::at(Arena, 0, n), Rig::at(Late, size - 256, n), 3);
    dispatcher->reserve(dispatcher, Late, 2 * size, size, "");
    rig.scale(Rig::at(Late, size, n), Rig::at(X, 0, n), 4);
    return rig.add(Rig::at(Y, 0, n), Rig::at(Arena, 0, n), Rig::at(Late, size, n));
  };
  rig.arenaSize = 256;
  size = 1024;
  CHECK(rig.open()(count(8)) == count(8, 10));

  Spy<Create> create(rig.device);
  // WebGPU also makes a small buffer of parameters for each launch that it has not seen.
  if constexpr (std::is_same_v<typename Spy<Create>::Driver, wgpu::WebGpuDriver>)
    create.instead = [&](auto device, auto descriptor) {
      create.calls -= (descriptor->usage & wgpu::BufferUsage::Uniform) != 0;
      return create.real(device, descriptor);
    };
  for (auto [next, allocations] : {std::pair(256, 0), {1024, 0}, {8192, 2}, {4096, 2}}) {
    size = next;
    CHECK(rig(count(8)) == count(8, 10));
    CHECK(create.calls == allocations);
  }
  size = int64_t{1} << 60;
  Floats x(8), y(8);
  CHECK(rig.call(x.data(), y.data(), 8) == TENON_DEVICE_ERROR);
  CHECK(has(rig.getError(), "node \"count\": its size gives a tensor of"));
  CHECK(create.calls == 2);
}

void checkOutOfMemory(Rig &rig, const std::function<void()> &recover) {
  Floats x(1000), y(1000);
  CHECK(rig.call(x.data(), y.data(), 1000) == TENON_OUT_OF_MEMORY);
  CHECK(has(rig.getError(), "input 0 \"x\": cannot allocate 4000 bytes on the device"));
  tenon_allocator allocator = tenon_device_allocator(rig.device.get());
  CHECK(allocator.call(allocator.self, nullptr, 64) == nullptr);
  CHECK(rig.tryOpen() == TENON_OUT_OF_MEMORY);
  recover();
  CHECK(rig.open()(count(1000)) == count(1000, 2));
}

void checkLost(Api api, Rig &rig, const std::function<void()> &recover) {
  float x = 1, y = 0;
  CHECK(rig.call(&x, &y, 1) == TENON_DEVICE_LOST);
  recover();
  CHECK(rig.call(&x, &y, 1) == TENON_DEVICE_LOST);
  CHECK(has(rig.getError(), "the device was lost"));
  CHECK(Rig(api, nullptr).open()(count(3)) == count(3, 2));
}

/// wgpu-native reports the loss in the next call that looks at the device.
void loseDevice(wgpu::Handle device) {
  void *library = dlopen(getenv("TENON_WEBGPU_LIBRARY"), RTLD_NOW);
  reinterpret_cast<void (*)(wgpu::Handle)>(dlsym(library, "wgpuDeviceDestroy"))(device);
}

/// Stands between a WebGPU driver and all of its library, and loses the device on cue.
struct Saboteur {
  explicit Saboteur(const Device &device)
      : driver(static_cast<wgpu::WebGpuDriver &>(*device->driver)), real(driver) {
    active = this;
#define WATCH(name, ...) watch<&wgpu::Api::wgpu##name>(driver.wgpu##name);
    TENON_WEBGPU_FUNCTIONS(WATCH)
#undef WATCH
  }

  template <auto Member, typename Result, typename... Arguments>
  static void watch(Result (*&slot)(Arguments...)) {
    slot = [](Arguments... arguments) {
      active->lateCalls += active->driver.checkAlive() != TENON_OK;
      if constexpr (std::is_same_v<decltype(Member), decltype(&wgpu::Api::wgpuDeviceCreateBuffer)>)
        if (--active->buffersLeft == 0)
          loseDevice(std::get<0>(std::tuple(arguments...)));
      return (active->real.*Member)(arguments...);
    };
  }

  static inline Saboteur *active = nullptr;
  wgpu::WebGpuDriver &driver;
  wgpu::Api real;
  int buffersLeft = 0, lateCalls = 0;
};

Device borrow(const Rig &rig) {
  return {tenon_context_device(rig.context), [](tenon_device *) {}};
}

} // namespace

TEST_CASE("a call like an earlier one is one submission, and weights are uploaded once") {
  checkRequests<&cl::Api::clFinish, &cl::Api::clSetKernelArg, &cl::Api::clEnqueueWriteBuffer>(
      Api::OpenCl);
  checkRequests<&wgpu::Api::wgpuQueueSubmit, &wgpu::Api::wgpuDeviceCreateBindGroup,
                &wgpu::Api::wgpuQueueWriteBuffer>(Api::WebGpu);
}

TEST_CASE("outputs come with a read that ended the call before, and again if more follows") {
  Api api = EACH_API;
  Rig rig(api, getSharedDevice(api));
  bool goesOn = false;
  rig.script = [&](int64_t n) {
    tenon_binding x = Rig::at(X, 0, n), y = Rig::at(Y, 0, n);
    float first = 0;
    rig.scale(y, x, 2);
    tenon_status status = rig.getDispatcher()->read(rig.getDispatcher(), &y, 0, 4, &first);
    return goesOn ? rig.scale(y, x, 3) : status;
  };
  rig.open();
  float scale = 0;
  for (bool next : {false, false, true, true, false, false}) {
    goesOn = next;
    ++scale;
    CHECK(rig(count(8, scale)) == count(8, scale * (goesOn ? 3 : 2)));
  }
}

TEST_CASE("a reserved context allocates nothing on the device") {
  Rig rig(Api::OpenCl, getSharedDevice(Api::OpenCl));
  rig.arenaSize = 4096;
  int64_t dims[] = {100, 0};
  REQUIRE(tenon_context_reserve(rig.open().context, dims, TENON_RESERVE_DENSE) == TENON_OK);
  Spy<&cl::Api::clCreateBuffer> create(rig.device);
  CHECK(rig(count(100)) == count(100, 2));
  CHECK(create.calls == 0);
}

TEST_CASE("an arena that waits for a size allocates only to grow") {
  checkLateArena<&cl::Api::clCreateBuffer>(Api::OpenCl);
  checkLateArena<&wgpu::Api::wgpuDeviceCreateBuffer>(Api::WebGpu);
}

TEST_CASE("exhausted memory is a status, and passes") {
  SECTION("OpenCL, which finds out late") {
    Rig rig(Api::OpenCl, getSharedDevice(Api::OpenCl));
    Spy<&cl::Api::clEnqueueMigrateMemObjects> migrate(rig.open().device);
    migrate.instead = [](auto...) { return cl::memObjectAllocationFailure; };
    checkOutOfMemory(rig, [&] { migrate.instead = nullptr; });
  }
  SECTION("WebGPU") {
    Rig rig(Api::WebGpu, getSharedDevice(Api::WebGpu));
    Spy<&wgpu::Api::wgpuDeviceCreateBuffer> create(rig.open().device);
    create.instead = [](auto...) { return nullptr; };
    checkOutOfMemory(rig, [&] { create.instead = nullptr; });
  }
}

TEST_CASE("wgpu-native's own report of a full device is understood") {
  Rig rig(Api::WebGpu, getSharedDevice(Api::WebGpu));
  CHECK(rig.open()(count(3)) == count(3, 2));
  // Only a software driver's memory is the process's, and so can be rationed.
  if (tenon_device_describe(rig.device.get())->is_gpu)
    return;
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  rlimit usual;
  REQUIRE(getrlimit(RLIMIT_AS, &usual) == 0);
  rlimit tight = {pages * getpagesize() + (128 << 20), usual.rlim_max};
  REQUIRE(setrlimit(RLIMIT_AS, &tight) == 0);
  rig.arenaSize = 1 << 30;
  float x = 1, y = 0;
  tenon_status status = rig.call(&x, &y, 1);
  setrlimit(RLIMIT_AS, &usual);
  CAPTURE(rig.getError());
  CHECK(status == TENON_OUT_OF_MEMORY);
  rig.arenaSize = 0;
  CHECK(rig(count(3)) == count(3, 2));
}

TEST_CASE("a lost device stays lost, and new contexts get another") {
  SECTION("OpenCL") {
    Rig rig(Api::OpenCl, nullptr);
    Spy<&cl::Api::clFinish> finish(borrow(rig.open()));
    finish.instead = [&](cl::Handle queue) { return finish.real(queue), cl::outOfResources; };
    checkLost(Api::OpenCl, rig, [&] { finish.instead = nullptr; });
  }
  SECTION("WebGPU") {
    Rig rig(Api::WebGpu, nullptr);
    rig.open()(count(1));
    Spy<&wgpu::Api::wgpuDeviceCreateCommandEncoder> begin(borrow(rig));
    begin.instead = [&](wgpu::Handle device, const void *descriptor) {
      loseDevice(device);
      return begin.real(device, descriptor);
    };
    checkLost(Api::WebGpu, rig, [&] { begin.instead = nullptr; });
  }
}

TEST_CASE("wgpu-native is never called once it has reported a loss") {
  // Each buffer in turn is the cue: those of the weights, operands, parameters and reads.
  int losses = 0;
  for (bool isLost = true; isLost; losses += isLost) {
    Device device = openDevice(Api::WebGpu);
    Saboteur saboteur(device);
    saboteur.buffersLeft = losses + 1;
    {
      Rig rig(Api::WebGpu, std::move(device), count(8));
      float x = 1, y = 0;
      tenon_status status = rig.tryOpen();
      status = status ? status : rig.call(&x, &y, 1);
      isLost = saboteur.buffersLeft <= 0;
      CAPTURE(losses, tenon_device_error());
      CHECK(status == (isLost ? TENON_DEVICE_LOST : TENON_OK));
    }
    CHECK(saboteur.lateCalls == 0);
  }
  CHECK(losses >= 6);
}

TEST_CASE("null arguments are a status") {
  const tenon_device_backend *backend = tenon_opencl_backend();
  auto visit = [](void *, const tenon_device_info *) {};
  tenon_device *device = nullptr;
  CHECK(tenon_device_list(nullptr, nullptr, visit, nullptr) == TENON_INVALID_ARGUMENT);
  CHECK(tenon_device_list(backend, nullptr, nullptr, nullptr) == TENON_INVALID_ARGUMENT);
  CHECK(tenon_device_open(nullptr, nullptr, &device) == TENON_INVALID_ARGUMENT);
  CHECK(tenon_device_open(backend, nullptr, nullptr) == TENON_INVALID_ARGUMENT);
  tenon_device_options unsized = {};
  CHECK(tenon_device_open(backend, &unsized, &device) == TENON_INVALID_ARGUMENT);
  tenon_device_close(nullptr);
  CHECK(tenon_device_describe(nullptr) == nullptr);
  CHECK(tenon_module_backend(nullptr) == nullptr);
  CHECK(tenon_context_device(nullptr) == nullptr);
  tenon_allocator allocator = tenon_device_allocator(nullptr);
  CHECK(allocator.call(allocator.self, nullptr, 4) == nullptr);

  int32_t from = 0, to = 0;
  device = getSharedDevice(Api::OpenCl).get();
  CHECK(tenon_device_copy(nullptr, &to, &from, 4) == TENON_INVALID_ARGUMENT);
  CHECK(tenon_device_copy(device, nullptr, &from, 4) == TENON_INVALID_ARGUMENT);
  CHECK(tenon_device_copy(device, &to, nullptr, 4) == TENON_INVALID_ARGUMENT);
  CHECK(tenon_device_copy(device, &to, &from, SIZE_MAX) == TENON_INVALID_ARGUMENT);
}

TEST_CASE("a kernel that the driver rejects is a status with its words") {
  Api api = EACH_API;
  Rig rig(api, getSharedDevice(api));
  rig.kernels[0].source = "nonsense x;";
  float x = 1, y = 0;
  tenon_status status = rig.tryOpen();
  CHECK((status ? status : rig.call(&x, &y, 1)) == TENON_DEVICE_ERROR);
  CHECK(has(status ? tenon_device_error() : rig.getError(), "nonsense"));
}

TEST_CASE("a device is chosen by position or by name") {
  Api api = EACH_API;
  std::vector<std::string> names;
  auto add = [](void *self, const tenon_device_info *info) {
    static_cast<std::vector<std::string> *>(self)->emplace_back(info->name);
  };
  REQUIRE(tenon_device_list(getBackend(api), nullptr, add, &names) == TENON_OK);
  tenon_device_options options = TENON_DEVICE_OPTIONS_INIT;
  tenon_device *device = nullptr;
  for (const std::string &choice : {std::to_string(names.size() - 1), names.back().substr(1)}) {
    options.device = choice.c_str();
    REQUIRE(tenon_device_open(getBackend(api), &options, &device) == TENON_OK);
    CHECK(tenon_device_describe(device)->name == names.back());
    tenon_device_close(device);
  }
  options.device = "abacus";
  CHECK(tenon_device_open(getBackend(api), &options, &device) == TENON_NO_DEVICE);
  CHECK(has(tenon_device_error(), "device \"abacus\"; there is 0 \""));
  CHECK(device == nullptr);

  Rig rig(api, getSharedDevice(api == Api::OpenCl ? Api::WebGpu : Api::OpenCl));
  CHECK(rig.tryOpen() == TENON_INVALID_ARGUMENT);
  CHECK(has(tenon_device_error(), "the module is compiled for"));
}

TEST_CASE("compiled programs are kept on disk, and damaged ones are replaced") {
  namespace fs = std::filesystem;
  Folder scratch;
  fs::path root = scratch / "cache";
  fs::path folder = root / "not" / "yet";
  Rig rig(Api::OpenCl, openDevice(Api::OpenCl, {}, folder.c_str()));
  Spy<&cl::Api::clCreateProgramWithSource> compile(rig.device);
  auto countCompilations = [&] {
    CHECK(rig.open()(count(3)) == count(3, 2));
    return std::exchange(compile.calls, 0);
  };
  CHECK(countCompilations() == 1);
  CHECK(countCompilations() == 0);

  std::vector<fs::path> entries(fs::directory_iterator(folder), {});
  REQUIRE(entries.size() == 1);
  auto size = std::streamoff(fs::file_size(entries[0]));
  for (std::streamoff position : {std::streamoff{0}, std::streamoff{100}, size - 50}) {
    std::fstream(entries[0]).seekp(position).write("damage", 6);
    CHECK(countCompilations() == 1);
  }
  for (std::streamoff kept : {size / 2, std::streamoff{0}}) {
    fs::resize_file(entries[0], kept);
    CHECK(countCompilations() == 1);
  }
  CHECK(countCompilations() == 0);

  fs::remove_all(root);
  std::ofstream(root) << "a file where the folder should be";
  CHECK(countCompilations() == 1);
}

TEST_CASE("the programs that were used longest ago make room in the cache") {
  namespace fs = std::filesystem;
  using tenon::runtime::CacheEntry;
  Folder scratch;
  fs::path folder = scratch / "cache";
  std::string binary(1000, 'x');
  auto open = [&](std::string_view key) { return CacheEntry({folder.c_str(), 3500}, key); };
  auto letTimePass = [&] {
    for (const fs::path &file : fs::directory_iterator(folder))
      fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(1));
  };
  fs::create_directory(folder);
  for (const char *name : {"notes.program", "1.program.old", "1.program.77-0.tmp"})
    std::ofstream(folder / name) << binary;
  for (const char *key : {"a", "b", "c"}) {
    letTimePass();
    open(key).store(binary);
  }
  CHECK(!fs::exists(folder / "1.program.77-0.tmp"));
  letTimePass();
  CHECK(open("a").load().size() == 1000);
  open("d").store(binary);
  open("huge").store(std::string(3500, 'x'));
  for (auto [key, size] : {std::pair("a", 1000U), {"b", 0}, {"c", 1000}, {"d", 1000}, {"huge", 0}})
    CHECK(open(key).load().size() == size);
  CHECK((fs::exists(folder / "notes.program") && fs::exists(folder / "1.program.old")));
}

TEST_CASE("a kernel that lacks registers is not taken for a lack of memory") {
  Rig rig(Api::OpenCl, getSharedDevice(Api::OpenCl));
  SECTION("when it is built") {
    Spy<&cl::Api::clGetKernelWorkGroupInfo> ask(rig.device);
    ask.instead = [](cl::Handle, cl::Handle, uint32_t, size_t, void *answer, size_t *) {
      *static_cast<size_t *>(answer) = 2;
      return 0;
    };
    CHECK(rig.tryOpen() == TENON_DEVICE_ERROR);
    CHECK(has(tenon_device_error(), "kernel k0 needs 4 invocations a workgroup"));
    CHECK(has(tenon_device_error(), "has registers and workgroup memory for 2"));
  }
  SECTION("when it is launched") {
    Spy<&cl::Api::clEnqueueNDRangeKernel> launch(rig.open().device);
    launch.instead = [](auto...) { return cl::outOfResources; };
    float x = 1, y = 0;
    CHECK(rig.call(&x, &y, 1) == TENON_DEVICE_ERROR);
    CHECK(has(rig.getError(), "lacks the registers or the workgroup memory for 4 invocations"));
  }
  CHECK(rig.open()(count(3)) == count(3, 2));
}
