/* A program against device.h of release 0.1. It needs a driver for each backend. */
#include "check.h"
#include "on_opencl.h"
#include "on_webgpu.h"

#include <tenon/device.h>

typedef tenon_status (*entry_point)(tenon_context *, int64_t, const float *, float *);

static void count_device(void *self, const tenon_device_info *info) {
  const tenon_device_limits limits = info->limits;
  CHECK(*info->name && info->driver && (info->is_gpu == 0 || info->is_gpu == 1));
  CHECK(limits.buffer_size > 0 && limits.binding_size > 0 && limits.binding_count > 0);
  CHECK(limits.group_count > 0 && limits.workgroup_size > 0 && limits.workgroup_memory > 0);
  ++*(int *)self;
}

static void check_device(const tenon_device_backend *backend, const tenon_module *module,
                         entry_point run) {
  CHECK(tenon_module_backend(module) == backend);
  int count = 0;
  CHECK_OK(tenon_device_list(backend, NULL, count_device, &count));
  CHECK(count > 0);

  tenon_device *device;
  tenon_device_options choice = TENON_DEVICE_OPTIONS_INIT;
  CHECK(choice.size == sizeof(choice) && !choice.library && !choice.cache);
  choice.device = "no such device";
  CHECK(tenon_device_open(backend, &choice, &device) == TENON_NO_DEVICE && *tenon_device_error());
  choice.device = "0";
  choice.limits.group_count = 1000;
  CHECK_OK(tenon_device_open(backend, &choice, &device));
  CHECK(tenon_device_describe(device)->limits.group_count == 1000);

  tenon_context *context;
  tenon_context_options options = TENON_CONTEXT_OPTIONS_INIT;
  options.device = device;
  CHECK_OK(tenon_context_create(module, &options, &context));
  CHECK(tenon_context_device(context) == device);

  const float points[] = {1, 0, 0, 1, 1, 1};
  const int64_t shape[] = {2, 3};
  const tenon_allocator memory = tenon_device_allocator(device);
  tenon_tensor x = tenon_tensor_view(NULL, TENON_F32, 2, shape);
  float y[4];
  CHECK_OK(tenon_tensor_allocate(&x, &memory));
  CHECK_OK(tenon_device_copy(device, x.data, points, sizeof(points)));
  CHECK_OK(run(context, 2, x.data, y));
  CHECK_FLOATS(y, 11, 22, 19, 32);
  tenon_tensor_free(&x, &memory);
  tenon_context_destroy(context);
  tenon_device_close(device);
}

int main(void) {
  check_device(tenon_opencl_backend(), &on_opencl_module, on_opencl_run);
  check_device(tenon_webgpu_backend(), &on_webgpu_module, on_webgpu_run);
  return 0;
}
