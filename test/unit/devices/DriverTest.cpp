// What the runtime asks of a driver, and what it does when that fails. Single functions of the real
// drivers are replaced, to count their calls or to make them fail.
#include "runtime/devices/Device.h"
#include "runtime/devices/opencl/OpenClDriver.h"
#include "runtime/devices/webgpu/WebGpuDriver.h"
#include "test/unit/devices/Rig.h"

#include <dlfcn.h>
#include <filesystem>
#include <fstream>
#include <unistd.h>

using namespace tenon::test;
using enum Rig::Region;
namespace cl = tenon::runtime::cl;
namespace wgpu = tenon::runtime::wgpu;

namespace {

/// While it lasts, counts the calls of one function, and lets `instead` answer them if it is set.
template <auto Member, typename = decltype(Member)>
struct Spy;

template <auto Member, typename Table, typename Result, typename... Arguments>
struct Spy<Member, Result (*Table::*)(Arguments...)> {
  using Driver =
      std::conditional_t<std::is_same_v<Table, cl::Api>, cl::OpenClDriver, wgpu::WebGpuDriver>;

  explicit Spy(const Device &device)
      : slot(static_cast<Driver *>(device->driver)->*Member), real(slot) {
    static Spy *active = nullptr;
    active = this;
    slot = [](Arguments... arguments) {
      ++active->calls;
      return active->instead ? active->instead(arguments...) : active->real(arguments...);
    };
  }
  Spy(const Spy &) = delete;
  ~Spy() { slot = real; }

  Result (*&slot)(Arguments...);
  Result (*real)(Arguments...);
  std::function<Result(Arguments...)> instead;
  int calls = 0;
};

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

TEST_CASE("a reserved context allocates nothing on the device") {
  Rig rig(Api::OpenCl, getSharedDevice(Api::OpenCl));
  rig.arenaSize = 4096;
  int64_t dims[] = {100, 0};
  REQUIRE(tenon_context_reserve(rig.open().context, dims, TENON_RESERVE_DENSE) == TENON_OK);
  Spy<&cl::Api::clCreateBuffer> create(rig.device);
  CHECK(rig(count(100)) == count(100, 2));
  CHECK(create.calls == 0);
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
    void *library = dlopen(getenv("TENON_WEBGPU_LIBRARY"), RTLD_NOW);
    auto *destroy = reinterpret_cast<void (*)(wgpu::Handle)>(dlsym(library, "wgpuDeviceDestroy"));
    Spy<&wgpu::Api::wgpuDeviceCreateCommandEncoder> begin(borrow(rig));
    begin.instead = [&](wgpu::Handle device, const void *descriptor) {
      destroy(device);
      return begin.real(device, descriptor);
    };
    checkLost(Api::WebGpu, rig, [&] { begin.instead = nullptr; });
  }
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
  fs::path root = fs::temp_directory_path() / ("tenon-cache-" + std::to_string(getpid()));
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
  fs::remove(root);
}
