// Calls on a device: tensors on the host and on the device, faults, reads and timings.
#include "test/unit/devices/Rig.h"

#include "tenon/profile.h"

#include <thread>

using namespace tenon::test;
using enum Rig::Region;

TEST_CASE("contexts share a default device, and take tensors of any size from the host") {
  Api api = EACH_API;
  Rig first(api, nullptr), second(api, nullptr);
  CHECK(tenon_context_device(first.open().context) == tenon_context_device(second.open().context));
  CHECK(tenon_module_backend(&first.module) == getBackend(api));
  for (int64_t size : {5, 0, 1000, 5, 1})
    CHECK(first(count(size)) == count(size, 2));
}

TEST_CASE("a strided view on the host is packed first") {
  Api api = EACH_API;
  Rig rig(api, getSharedDevice(api));
  Floats x = count(6), y(3);
  int64_t size = 3, none = 0;
  tenon_tensor inputs[] = {tenon_tensor_view(x.data(), TENON_F32, 1, &size),
                           tenon_tensor_view(nullptr, TENON_I32, 1, &none)};
  tenon_tensor output = tenon_tensor_view(y.data(), TENON_F32, 1, &size);
  inputs[0].strides[0] = 2;
  REQUIRE(tenon_call(rig.open().context, inputs, 2, &output, 1) == TENON_OK);
  CHECK(y == Floats{2, 6, 10});

  auto onDevice = allocate(rig.device, x);
  inputs[0].data = onDevice.get();
  CHECK(tenon_call(rig.context, inputs, 2, &output, 1) == TENON_INVALID_ARGUMENT);
  CHECK(rig.getError() == "input 0 \"x\" is on the device, so it must be dense");
}

TEST_CASE("tensors stay on the device between calls") {
  Api api = EACH_API;
  Rig rig(api, getSharedDevice(api));
  rig.open();
  auto x = allocate(rig.device, count(201)), y = allocate(rig.device, count(201, -1));

  SECTION("each call's output is the next one's input") {
    for (int call = 0; call < 4; ++call) {
      REQUIRE(rig.call(x.get(), y.get(), 201) == TENON_OK);
      std::swap(x, y);
    }
    CHECK(fetch(rig.device, x.get(), 201) == count(201, 16));
  }
  SECTION("in place") {
    REQUIRE(rig.call(x.get(), x.get(), 201) == TENON_OK);
    CHECK(fetch(rig.device, x.get(), 201) == count(201, 2));
  }
  SECTION("at offsets that cannot be bound, or in one allocation") {
    Floats expected = count(201);
    for (auto [from, to] : {std::pair(1, 64), std::pair(64, 1), std::pair(0, 128)}) {
      REQUIRE(rig.call(x.get() + from, x.get() + to, 7) == TENON_OK);
      for (int position = 0; position < 7; ++position)
        expected[to + position] = 2 * expected[from + position];
      CHECK(fetch(rig.device, x.get(), 201) == expected);
    }
  }
  SECTION("copies within the device") {
    REQUIRE(tenon_device_copy(rig.device.get(), y.get(), x.get(), 8) == TENON_OK);
    REQUIRE(tenon_device_copy(rig.device.get(), y.get() + 2, y.get(), 8) == TENON_OK);
    CHECK(fetch(rig.device, y.get(), 5) == Floats{1, 2, 1, 2, -5});
    CHECK(tenon_device_copy(rig.device.get(), y.get() + 1, y.get(), 8) == TENON_OVERLAP);
    CHECK(tenon_device_copy(rig.device.get(), y.get(), x.get(), 3) == TENON_INVALID_ARGUMENT);
  }
  SECTION("past the end of an allocation") {
    Floats host(202);
    CHECK(rig.call(x.get(), host.data(), 202) == TENON_INVALID_ARGUMENT);
    CHECK(rig.getError() ==
          "input 0 \"x\" has 808 bytes, but its allocation on the device ends after 804");
  }
  SECTION("another device's") {
    auto foreign = allocate(openDevice(api), count(201));
    CHECK(rig.call(foreign.get(), y.get(), 201) == TENON_INVALID_ARGUMENT);
    CHECK(has(rig.getError(), "another tenon_device"));
  }
}

TEST_CASE("the first index out of range is reported, and the next call is unaffected") {
  Api api = EACH_API;
  Rig rig(api, getSharedDevice(api));
  rig.arenaSize = 256;
  rig.script = [&](int64_t n) {
    rig.gather(Rig::at(Arena, 0, n), Rig::at(X, 0, n), Rig::at(Indices, 0, n), "wide");
    return rig.gather(Rig::at(Y, 0, n), Rig::at(Arena, 0, n - 1), Rig::at(Indices, 0, n), "narrow");
  };
  rig.open();
  Floats x = count(3), y(3);
  CHECK(rig.call(x.data(), y.data(), 3, {0, -7, 1}) == TENON_INDEX_OUT_OF_RANGE);
  CHECK(rig.getError() == "wide: index -7 is out of range for an axis of extent 3");
  CHECK(rig.call(x.data(), y.data(), 3, {0, 2, 1}) == TENON_INDEX_OUT_OF_RANGE);
  CHECK(rig.getError() == "narrow: index 2 is out of range for an axis of extent 2");
  CHECK(rig(x, {1, 0, 0}) == Floats{1, 2, 2});
}

TEST_CASE("compiled code reads a value to decide what follows") {
  Api api = EACH_API;
  Rig rig(api, getSharedDevice(api));
  rig.script = [&](int64_t n) {
    tenon_binding y = Rig::at(Y, 0, n);
    rig.scale(y, Rig::at(X, 0, n), 3);
    int8_t lastByte = 0;
    rig.getDispatcher()->read(rig.getDispatcher(), &y, 4 * n - 1, 1, &lastByte);
    return lastByte < 0 ? rig.scale(y, Rig::at(X, 0, n), -1) : TENON_OK;
  };
  CHECK(rig.open()(count(3)) == count(3, 3));
  CHECK(rig(count(3, -1)) == count(3));
}

TEST_CASE("a submitted call has the device's time for each kernel") {
  Api api = EACH_API;
  Rig rig(api, getSharedDevice(api));
  rig.arenaSize = 1 << 16;
  rig.script = [&](int64_t n) {
    rig.scale(Rig::at(Arena, 0, n), Rig::at(X, 0, n), 2);
    return rig.scale(Rig::at(Y, 0, n), Rig::at(Arena, 0, n), 3);
  };
  std::vector<tenon_step> steps;
  tenon_context_profile(
      rig.open().context,
      [](void *self, const tenon_step *step) {
        static_cast<std::vector<tenon_step> *>(self)->push_back(*step);
      },
      &steps);
  int64_t size = 1 << 14, none = 0;
  Floats x = count(size), y(size);
  tenon_tensor inputs[] = {tenon_tensor_view(x.data(), TENON_F32, 1, &size),
                           tenon_tensor_view(nullptr, TENON_I32, 1, &none)};
  tenon_tensor output = tenon_tensor_view(y.data(), TENON_F32, 1, &size);
  tenon_future *future = nullptr;
  REQUIRE(tenon_submit(rig.context, inputs, 2, &output, 1, &future) == TENON_OK);
  CHECK(tenon_future_wait(future, TENON_FOREVER) == TENON_OK);
  tenon_timings timings = tenon_future_timings(future);
  tenon_future_destroy(future);

  CHECK(y == count(size, 6));
  REQUIRE(steps.size() == 2);
  CHECK((steps[1].index == 1 && steps[1].flops == size && steps[1].bytes == 8 * size));
  CHECK(steps[0].duration_ns > 0);
  CHECK(steps[1].start_ns >= steps[0].start_ns + steps[0].duration_ns);
  CHECK(timings.device_ns == steps[0].duration_ns + steps[1].duration_ns);
}

TEST_CASE("threads take turns on a device") {
  Api api = EACH_API;
  Device device = getSharedDevice(api);
  std::vector<int> mismatches(4);
  std::vector<std::jthread> threads;
  threads.reserve(mismatches.size());
  for (size_t thread = 0; thread < mismatches.size(); ++thread)
    threads.emplace_back([&, thread] {
      tenon_allocator allocator = tenon_device_allocator(device.get());
      for (int round = 1; round <= 20; ++round) {
        Floats sent = count(100, float(thread * round)), received(100);
        void *data = allocator.call(allocator.self, nullptr, 400);
        tenon_device_copy(device.get(), data, sent.data(), 400);
        tenon_device_copy(device.get(), received.data(), data, 400);
        allocator.call(allocator.self, data, 0);
        mismatches[thread] += sent != received;
      }
    });
  threads.clear();
  CHECK(mismatches == std::vector<int>(4));
}
