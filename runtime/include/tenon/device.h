/* Lists and opens GPUs, and keeps tensors on them. C99; docs/gpu.md is the manual.
 *
 * A module that was compiled with --device needs nothing of this: its contexts share a default
 * device, and take host pointers. These functions are in both tenon_opencl and tenon_webgpu, and
 * any thread may call them. */
#ifndef TENON_DEVICE_H
#define TENON_DEVICE_H

#include "tenon/tenon.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A way to reach devices. */
typedef struct tenon_device_backend tenon_device_backend;

const tenon_device_backend *tenon_opencl_backend(void); /* in tenon_opencl */
const tenon_device_backend *tenon_webgpu_backend(void); /* in tenon_webgpu */
/* The one that a module was compiled for, or null for the CPU. */
const tenon_device_backend *tenon_module_backend(const tenon_module *module);

/* Why this thread's last function of this header, or tenon_context_create() of a module for a
 * device, failed. */
const char *tenon_device_error(void);

typedef struct tenon_device_limits {
  int64_t buffer_size;      /* bytes in one allocation */
  int64_t binding_size;     /* bytes in one tensor */
  int64_t binding_count;    /* tensors in one kernel */
  int64_t group_count;      /* workgroups along one dimension of a grid */
  int64_t workgroup_size;   /* invocations in one workgroup */
  int64_t workgroup_memory; /* bytes that one workgroup shares */
} tenon_device_limits;

/* Later versions may add fields. */
typedef struct tenon_device_info {
  const char *name;
  const char *driver;
  int32_t is_gpu; /* 0 for a driver that runs on the CPU */
  tenon_device_limits limits;
} tenon_device_info;

/* Start from TENON_DEVICE_OPTIONS_INIT. Where a field is zero, the variable named beside it in the
 * environment applies. */
typedef struct tenon_device_options {
  size_t size; /* of this struct, so that later versions can add fields */
  /* A position in the list, or a part of a name. The default is the first GPU. TENON_GPU */
  const char *device;
  /* The driver's shared library. TENON_OPENCL_LIBRARY or TENON_WEBGPU_LIBRARY */
  const char *library;
  /* A folder in which to keep compiled programs. The default is none. TENON_GPU_CACHE */
  const char *cache;
  /* Limits to keep to where they are under the device's own. TENON_GPU_LIMITS */
  tenon_device_limits limits;
  /* The most bytes that the programs in `cache` take. The default is 256 MiB. TENON_GPU_CACHE_SIZE
   */
  int64_t cache_size;
} tenon_device_options;

#define TENON_DEVICE_OPTIONS_INIT                                                                  \
  {sizeof(tenon_device_options), NULL, NULL, NULL, {0, 0, 0, 0, 0, 0}, 0}

/* Calls `visit` for each device; `info` lasts until it returns. `options` may be null. With no
 * driver or no device, the status is TENON_NO_DEVICE. */
tenon_status tenon_device_list(const tenon_device_backend *backend,
                               const tenon_device_options *options,
                               void (*visit)(void *self, const tenon_device_info *info),
                               void *self);

/* Give the device to contexts in tenon_context_options.device. Those of one module share its
 * compiled kernels and its weights, and calls on one device take turns. */
tenon_status tenon_device_open(const tenon_device_backend *backend,
                               const tenon_device_options *options, tenon_device **device);
/* The device stays until its contexts and its memory have gone too. */
void tenon_device_close(tenon_device *device);

/* With the limits that are in force. */
const tenon_device_info *tenon_device_describe(const tenon_device *device);

/* The device that a context runs on, or null for the CPU. It is not the caller's to close. */
tenon_device *tenon_context_device(const tenon_context *context);

/* Hands out the device's memory, for tenon_tensor_allocate(). The host cannot read or write at
 * these addresses, but the device's contexts take them wherever they take a dense tensor. Such a
 * tensor starts at a multiple of 4 bytes, and ends at one or with its allocation. */
tenon_allocator tenon_device_allocator(tenon_device *device);

/* Copies bytes to, from or within the device, and waits. The two ranges must not overlap. */
tenon_status tenon_device_copy(tenon_device *device, void *to, const void *from, size_t size);

#ifdef __cplusplus
}
#endif

#endif
