/* A program that limits the cache of compiled GPU programs. It needs an OpenCL driver. */
#include "tenon/device.h"

#include <stddef.h>

static tenon_status try_open(const tenon_device_options *options) {
  tenon_device *device = NULL;
  tenon_status status = tenon_device_open(tenon_opencl_backend(), options, &device);
  tenon_device_close(device);
  return status;
}

int main(void) {
  tenon_device_options options = TENON_DEVICE_OPTIONS_INIT;
  options.cache_size = 1 << 20;
  if (try_open(&options) != TENON_OK)
    return 1;
  options.cache_size = -1;
  if (try_open(&options) != TENON_INVALID_ARGUMENT)
    return 2;
  /* Options from before that field end in front of it. */
  options.size = offsetof(tenon_device_options, cache_size);
  return try_open(&options) == TENON_OK ? 0 : 3;
}
