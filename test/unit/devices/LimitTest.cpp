// Each limit of a device, at it and just past it. wgpu-native validates against lowered limits too.
#include "test/unit/devices/Rig.h"

using namespace tenon::test;
using enum Rig::Region;

TEST_CASE("a grid of more workgroups than one dimension holds") {
  Api api = EACH_API;
  Rig rig(api, getSharedDevice(api));
  rig.open();
  for (int64_t groups : {65535, 65536, 2 * 65535 + 1}) {
    int64_t size = groups * Rig::workgroupSize;
    CHECK((rig(count(size)) == count(size, 2)));
  }
}

TEST_CASE("a grid that two dimensions do not hold") {
  Rig rig(Api::WebGpu, openDevice(Api::WebGpu, {.group_count = 3}));
  CHECK(rig.open()(count(36)) == count(36, 2));
  Floats x(37), y(37);
  CHECK(rig.call(x.data(), y.data(), 37) == TENON_DEVICE_ERROR);
  CHECK(has(rig.getError(), "node \"scale\": it takes 10 workgroups"));
}

TEST_CASE("regions are split over buffers") {
  Api api = EACH_API;
  Rig rig(api, openDevice(api, {.buffer_size = 1024}), count(1000));

  SECTION("the arena, with tensors within chunks and across their cuts") {
    rig.arenaSize = 4096;
    rig.script = [&](int64_t n) {
      // One bridge serves a small tensor, and later two larger ones.
      rig.scale(Rig::at(Arena, 768, 65), Rig::at(X, 0, 65), 0);
      tenon_binding from = Rig::at(X, 0, n);
      for (int64_t offset : {768, 2048, 512, 1792, 3072}) {
        rig.scale(Rig::at(Arena, offset, n), from, 2);
        from = Rig::at(Arena, offset, n);
      }
      return rig.scale(Rig::at(Y, 0, n), from, 1);
    };
    rig.open();
    for (int64_t size : {128, 129, 256, 65})
      CHECK(rig(count(size)) == count(size, 32));
  }
  SECTION("the weights") {
    rig.script = [&](int64_t n) {
      return rig.add(Rig::at(Y, 0, n), Rig::at(Weights, 768, n), Rig::at(Weights, 3072, n));
    };
    Floats expected = count(200, 2);
    for (float &value : expected)
      value += 192 + 768;
    CHECK(rig.open()(Floats(200)) == expected);
    CHECK(rig(Floats(200)) == expected);
  }
  SECTION("operands that hold many tensors, as saved values do") {
    rig.script = [&](int64_t n) {
      for (int64_t offset = 0; offset < 4 * n; offset += 768)
        rig.scale(Rig::at(Y, offset, 192), Rig::at(X, offset, 192), 2);
      return tenon_status{TENON_OK};
    };
    CHECK(rig.open()(count(960)) == count(960, 2));
    CHECK(rig(count(960, 3)) == count(960, 6));
  }
}

TEST_CASE("a tensor over the binding limit is refused") {
  Api api = EACH_API;
  Rig rig(api, openDevice(api, {.buffer_size = 4096, .binding_size = 1024}));
  Floats x(257), y(257);
  CHECK(rig.open().call(x.data(), y.data(), 257) == TENON_DEVICE_ERROR);
  CHECK(has(rig.getError(), "output 0 \"y\" has 1028 bytes, but"));
  CHECK(has(rig.getError(), "binds at most 1024; use smaller dimensions, or a device"));
  CHECK(rig(count(256)) == count(256, 2));

  rig.program.largest_weight = "weight \"w\"";
  rig.program.largest_weight_size = 1024;
  rig.open();
  ++rig.program.largest_weight_size;
  CHECK(rig.tryOpen() == TENON_DEVICE_ERROR);
  CHECK(has(tenon_device_error(), "weight \"w\" has 1025 bytes, but"));

  tenon_allocator allocator = tenon_device_allocator(rig.device.get());
  CHECK(allocator.call(allocator.self, nullptr, 4097) == nullptr);
  CHECK(has(tenon_device_error(), "whose buffers have at most 4096"));
}

TEST_CASE("a kernel that a device cannot hold is refused when the context is made") {
  Api api = EACH_API;
  Rig rig(api, openDevice(api, {.binding_count = 4, .workgroup_size = 4, .workgroup_memory = 64}));
  rig.kernels[0].workgroup_memory = 64;
  CHECK(rig.open()(count(3)) == count(3, 2));
  auto refuses = [&](int32_t &field, int32_t value, const char *message) {
    int32_t fitting = std::exchange(field, value);
    CHECK(rig.tryOpen() == TENON_DEVICE_ERROR);
    CHECK(has(tenon_device_error(), message));
    field = fitting;
  };
  refuses(rig.kernels[0].binding_count, 5, "kernel k0 needs 5 bindings");
  refuses(rig.kernels[0].workgroup_size, 5, "needs 5 invocations a workgroup");
  refuses(rig.kernels[0].workgroup_memory, 65, "needs 65 bytes of workgroup memory");
  if (api == Api::WebGpu) {
    rig.program.uses_doubles = true;
    CHECK(rig.tryOpen() == TENON_DEVICE_ERROR);
    CHECK(has(tenon_device_error(), "the model computes in f64"));
  }
}

TEST_CASE("a parameter over 32 bits is refused") {
  Api api = EACH_API;
  Rig rig(api, getSharedDevice(api));
  int64_t factor = INT32_MAX;
  rig.script = [&](int64_t n) { return rig.scale(Rig::at(Y, 0, n), Rig::at(X, 0, n), factor); };
  CHECK(rig.open()({1}) == Floats{0x1p31F});
  ++factor;
  float x = 1, y = 0;
  CHECK(rig.call(&x, &y, 1) == TENON_DEVICE_ERROR);
  CHECK(has(rig.getError(), "2147483648 is too large for a kernel's 32-bit indices"));
}

TEST_CASE("writable bindings may touch, but not overlap") {
  Rig rig(Api::WebGpu, getSharedDevice(Api::WebGpu));
  rig.arenaSize = 1024;
  rig.script = [&](int64_t n) {
    rig.scale(Rig::at(Arena, 0, n), Rig::at(X, 0, n), 2);
    rig.scale(Rig::at(Arena, 256, n), Rig::at(Arena, 0, n), 2);
    return rig.scale(Rig::at(Y, 0, n), Rig::at(Arena, 256, n), 2);
  };
  CHECK(rig.open()(count(64)) == count(64, 8));
  Floats x(65), y(65);
  CHECK(rig.call(x.data(), y.data(), 65) == TENON_DEVICE_ERROR);
  CHECK(has(rig.getError(), "writable bindings overlap"));
  CHECK(rig(count(64)) == count(64, 8));
}

TEST_CASE("empty tensors may be bound") {
  Api api = EACH_API;
  Rig rig(api, getSharedDevice(api));
  rig.script = [&](int64_t n) {
    return rig.gather(Rig::at(Y, 0, n), Rig::at(Arena, 0, 0), Rig::at(Indices, 0, n), "");
  };
  float x = 0, y = 0;
  CHECK(rig.open().call(&x, &y, 1, {0}) == TENON_INDEX_OUT_OF_RANGE);
  CHECK(rig.getError() == "index 0 is out of range for an axis of extent 0");
}

TEST_CASE("a call has more distinct dispatches than one submission or the cache of steps holds") {
  Api api = EACH_API;
  Rig rig(api, getSharedDevice(api));
  constexpr int64_t trips = 4100;
  rig.arenaSize = 768;
  rig.script = [&](int64_t n) {
    tenon_binding term = Rig::at(Arena, 0, n);
    tenon_binding sums[] = {Rig::at(Arena, 256, n), Rig::at(Arena, 512, n)};
    rig.scale(sums[0], Rig::at(X, 0, n), 0);
    for (int64_t trip = 1; trip <= trips; ++trip) {
      rig.scale(term, Rig::at(X, 0, n), trip);
      rig.add(sums[trip % 2], sums[1 - trip % 2], term);
    }
    return rig.scale(Rig::at(Y, 0, n), sums[trips % 2], 1);
  };
  CHECK(rig.open()({1}) == Floats{0.5F * trips * (trips + 1)});
}
