// A module for a device that is written by hand, and dispatches what a test tells it to:
// (x: f32[n], i: i32[m]) -> (y: f32[n]).
#pragma once

#include "test/unit/Catch.h"

#include "tenon/device_abi.h"

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace tenon::test {

using Floats = std::vector<float>;

enum class Api : uint8_t { OpenCl, WebGpu };
#define EACH_API GENERATE(Api::OpenCl, Api::WebGpu)

const tenon_device_backend *getBackend(Api api);

using Device = std::shared_ptr<tenon_device>;
Device openDevice(Api api, tenon_device_limits limits = {}, const char *cache = nullptr);
/// One with its own limits, which tests share to save time.
Device getSharedDevice(Api api);

inline bool has(const std::string &text, const char *part) {
  return text.find(part) != std::string::npos;
}

/// 1, 2, 3, ..., times `scale`.
Floats count(int64_t size, float scale = 1);

class Rig {
public:
  static constexpr int32_t workgroupSize = 4;
  enum Region : int8_t {
    X,
    Indices,
    Y,
    Arena = TENON_REGION_ARENA,
    Weights = TENON_REGION_WEIGHTS,
    Late = TENON_REGION_LATE
  };

  /// Floats at a byte offset.
  static tenon_binding at(Region region, int64_t offset, int64_t floats) {
    return {region, offset, floats * 4};
  }

  Rig(Api api, Device device, Floats weights = {});
  Rig(const Rig &) = delete;
  ~Rig() { tenon_context_destroy(context); }

  tenon_status tryOpen();
  Rig &open();

  /// For scripts: to = from * factor, to = first + second, and to = from[indices].
  tenon_status scale(tenon_binding to, tenon_binding from, int64_t factor);
  tenon_status add(tenon_binding to, tenon_binding first, tenon_binding second);
  tenon_status gather(tenon_binding to, tenon_binding from, tenon_binding indices,
                      const char *node);

  tenon_status call(const void *x, void *y, int64_t size, const std::vector<int32_t> &indices = {});
  /// Requires success.
  Floats operator()(const Floats &x, const std::vector<int32_t> &indices = {});
  std::string getError() const { return tenon_context_error(context); }

  /// Given n. By default, y = 2 * x.
  std::function<tenon_status(int64_t)> script;
  int64_t arenaSize = 0;
  tenon_invocation *invocation = nullptr;

  Device device;
  Floats weights;
  std::vector<tenon_device_kernel> kernels;
  tenon_device_program program = {};
  tenon_module module = {};
  tenon_context *context = nullptr;

  tenon_dispatcher *getDispatcher() const {
    return static_cast<tenon_dispatcher *>(invocation->workspace);
  }

private:
  tenon_status dispatch(int64_t family, const std::vector<tenon_binding> &bindings, int64_t operand,
                        const char *node);

  std::vector<std::string> names, sources;
  tenon_function function = {};
  int32_t stepCount = 0;
};

/// Memory on a device.
std::shared_ptr<float> allocate(const Device &device, const Floats &values);
Floats fetch(const Device &device, const float *data, size_t size);

} // namespace tenon::test
