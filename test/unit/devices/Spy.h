// Replaces single functions of the real drivers, to count their calls or to make them fail.
#pragma once

#include "runtime/devices/Device.h"
#include "runtime/devices/opencl/OpenClDriver.h"
#include "runtime/devices/webgpu/WebGpuDriver.h"
#include "test/unit/devices/Rig.h"

namespace tenon::test {

namespace cl = runtime::cl;
namespace wgpu = runtime::wgpu;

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

} // namespace tenon::test
