// The kernels and the descriptor of the module that is written by hand.
#include "test/unit/devices/Rig.h"

#include <map>

namespace tenon::test {
namespace {

/// The functions of a descriptor have no argument to find it by.
Rig *current = nullptr;

struct Family {
  int32_t operands;
  bool canFault;
  const char *openCl, *wgsl;
};

enum : uint8_t { Scale, Add, Gather };
constexpr Family families[] = {
    {1, false, "b0[i] = b1[i] * operand;", "b0[i] = b1[i] * f32(p.operand);"},
    {2, false, "b0[i] = b1[i] + b2[i];", "b0[i] = b1[i] + b2[i];"},
    {2, true,
     "int j = as_int(b2[i]); if (j >= 0 && j < operand) b0[i] = b1[j];"
     "else if (atomic_max(fault, tag) == 0) { fault[1] = j; fault[2] = j >> 31; fault[3] = "
     "operand; }",
     "let j = b2[i]; if (j >= 0 && j < p.operand) { b0[i] = b1[j]; }"
     "else if (atomicMax(&fault[0], p.tag) == 0) { atomicStore(&fault[1], j);"
     "atomicStore(&fault[2], j >> 31); atomicStore(&fault[3], p.operand); }"}};

/// A WGSL kernel for each way in which two operands may be writable.
constexpr int accessPatterns = 4;

std::string writeOpenCl(const Family &family, const std::string &name) {
  std::string parameters, start;
  for (int position = 0; position <= family.operands; ++position) {
    std::string b = "b" + std::to_string(position);
    parameters.append("global float *").append(b).append(", ulong ").append(b).append("_bytes, ");
    start.append(b).append(" += ").append(b).append("_bytes / 4;");
  }
  return "kernel void " + name + "(" + parameters + (family.canFault ? "global int *fault," : "") +
         "int groups, int tag, int n, int operand) {" + start +
         "int i = get_global_id(0); if (i >= n) return;" + family.openCl + "}\n";
}

std::string writeWgsl(const Family &family, const std::string &name, int writable) {
  std::string text;
  int binding = 0;
  auto declare = [&](const std::string &variable) {
    text += "@group(0) @binding(" + std::to_string(binding++) + ") var" + variable + ";\n";
  };
  for (int position = 0; position <= family.operands; ++position)
    declare(std::string((writable * 2 + 1) >> position & 1 ? "<storage, read_write> b"
                                                           : "<storage, read> b") +
            std::to_string(position) +
            (family.canFault && position == 2 ? ": array<i32>" : ": array<f32>"));
  declare("<uniform> p: Parameters");
  if (family.canFault)
    declare("<storage, read_write> fault: array<atomic<i32>>");
  return text + "@compute @workgroup_size(4) fn " + name +
         "(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>,"
         "@builtin(local_invocation_index) lane: u32) {"
         "let i = i32((id.y * grid.x + id.x) * 4 + lane); if (i >= p.n) { return; }" +
         family.wgsl + "}\n";
}

constexpr int64_t anyExtent[] = {-1};
constexpr tenon_tensor_info tensors[] = {{"x", TENON_F32, 1, anyExtent, "f32[n]"},
                                         {"i", TENON_I32, 1, anyExtent, "i32[m]"},
                                         {"y", TENON_F32, 1, anyExtent, "f32[n]"}};
constexpr const char *dimNames[] = {"n", "m"};
constexpr int32_t inputDims[] = {0, 1};
constexpr uint8_t inPlace[] = {TENON_IN_PLACE_STAGED, TENON_IN_PLACE_REFUSED};
constexpr tenon_variant variant = {"device", {}};

} // namespace

const tenon_device_backend *getBackend(Api api) {
  return api == Api::OpenCl ? tenon_opencl_backend() : tenon_webgpu_backend();
}

Device openDevice(Api api, tenon_device_limits limits, const char *cache) {
  tenon_device_options options = TENON_DEVICE_OPTIONS_INIT;
  options.limits = limits;
  options.cache = cache;
  tenon_device *device = nullptr;
  if (tenon_device_open(getBackend(api), &options, &device))
    FAIL(tenon_device_error());
  return {device, tenon_device_close};
}

Device getSharedDevice(Api api) {
  // Never closed, since drivers may be gone by the time that static objects are destroyed.
  static auto &devices = *new std::map<Api, Device>;
  if (!devices[api])
    devices[api] = openDevice(api);
  return devices[api];
}

Floats count(int64_t size, float scale) {
  Floats values;
  for (int64_t value = 1; value <= size; ++value)
    values.push_back(float(value) * scale);
  return values;
}

Rig::Rig(Api api, Device device, Floats weights)
    : device(std::move(device)), weights(std::move(weights)) {
  current = this;
  script = [this](int64_t n) { return scale(at(Y, 0, n), at(X, 0, n), 2); };
  for (size_t number = 0; number < std::size(families) * accessPatterns; ++number) {
    const Family &family = families[number / accessPatterns];
    int writable = int(number % accessPatterns);
    // OpenCL needs only one of each family, and takes long to compile the rest.
    names.push_back("k" + std::to_string(api == Api::OpenCl ? number - writable : number));
    sources.push_back(api == Api::WebGpu ? writeWgsl(family, names.back(), writable)
                      : writable         ? ""
                                         : writeOpenCl(family, names.back()));
  }
  for (size_t number = 0; number < names.size(); ++number) {
    const Family &family = families[number / accessPatterns];
    kernels.push_back({names[number].c_str(), sources[number].c_str(), family.operands + 1, 2, 4,
                       workgroupSize, 0, family.canFault});
  }
  program = {api == Api::OpenCl ? tenon_opencl_backend : tenon_webgpu_backend,
             api == Api::OpenCl
                 ? ""
                 : "struct Parameters { groups: i32, tag: i32, n: i32, operand: i32 }\n",
             kernels.data(), int32_t(kernels.size())};

  function.input_count = function.dim_count = 2;
  function.output_count = 1;
  function.tensors = tensors;
  function.dim_names = dimNames;
  function.input_dims = inputDims;
  function.in_place = inPlace;
  function.measure = [](const int64_t *dims, int64_t *extents, int64_t *size, tenon_fault *) {
    extents[0] = dims[0];
    *size = current->arenaSize;
    return tenon_status{TENON_OK};
  };
  function.run = [](tenon_invocation *invocation) {
    current->invocation = invocation;
    current->stepCount = 0;
    return current->script(invocation->dims[0]);
  };
  module.abi_version = TENON_ABI_VERSION;
  module.function_count = module.variant_count = 1;
  module.name = "rig";
  module.functions = &function;
  module.variants = &variant;
  module.weights = this->weights.data();
  module.weights_size = std::ssize(this->weights) * 4;
  module.device = &program;
}

tenon_status Rig::tryOpen() {
  tenon_context_options options = TENON_CONTEXT_OPTIONS_INIT;
  options.device = device.get();
  tenon_context_destroy(context);
  return tenon_context_create(&module, &options, &context);
}

Rig &Rig::open() {
  if (tryOpen())
    FAIL(tenon_device_error());
  return *this;
}

tenon_status Rig::dispatch(int64_t family, const std::vector<tenon_binding> &bindings,
                           int64_t operand, const char *node) {
  int64_t kernel = family * accessPatterns;
  for (size_t position = 1; position < bindings.size(); ++position)
    if (int64_t region = bindings[position].region;
        region == Arena || region == Late || region == Y)
      kernel += int64_t{1} << (position - 1);
  int64_t size = (family == Gather ? bindings[2] : bindings[0]).size / 4;
  int64_t parameters[] = {size, operand};
  tenon_dispatch request = {kernel, (size + workgroupSize - 1) / workgroupSize, bindings.data(),
                            parameters, node};
  tenon_status status = getDispatcher()->dispatch(getDispatcher(), &request);
  if (tenon_recorder *recorder = invocation->recorder)
    recorder->record(recorder, stepCount++, size, 8 * size);
  return status;
}

tenon_status Rig::scale(tenon_binding to, tenon_binding from, int64_t factor) {
  return dispatch(Scale, {to, from}, factor, "node \"scale\"");
}

tenon_status Rig::add(tenon_binding to, tenon_binding first, tenon_binding second) {
  return dispatch(Add, {to, first, second}, 0, "node \"add\"");
}

tenon_status Rig::gather(tenon_binding to, tenon_binding from, tenon_binding indices,
                         const char *node) {
  return dispatch(Gather, {to, from, indices}, from.size / 4, node);
}

tenon_status Rig::call(const void *x, void *y, int64_t size, const std::vector<int32_t> &indices) {
  current = this;
  int64_t dims[] = {size, std::ssize(indices)};
  void *buffers[] = {const_cast<void *>(x), const_cast<int32_t *>(indices.data()), y};
  return tenon_call_dense(context, &module, 0, dims, buffers);
}

Floats Rig::operator()(const Floats &x, const std::vector<int32_t> &indices) {
  Floats y(x.size(), -1);
  if (call(x.data(), y.data(), std::ssize(x), indices))
    FAIL(getError());
  return y;
}

std::shared_ptr<float> allocate(const Device &device, const Floats &values) {
  tenon_allocator allocator = tenon_device_allocator(device.get());
  auto *data = static_cast<float *>(allocator.call(allocator.self, nullptr, values.size() * 4));
  if (!data || tenon_device_copy(device.get(), data, values.data(), values.size() * 4))
    FAIL(tenon_device_error());
  return {data, [allocator](float *pointer) { allocator.call(allocator.self, pointer, 0); }};
}

Floats fetch(const Device &device, const float *data, size_t size) {
  Floats values(size);
  if (tenon_device_copy(device.get(), values.data(), data, size * 4))
    FAIL(tenon_device_error());
  return values;
}

} // namespace tenon::test
